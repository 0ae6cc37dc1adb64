# CUB-200-2011 with the reference split, the papers' backbone and each method's preset. Two CPU cores cannot pay for
# fresh views, so training reads a bank of fixed ones, and computes in bfloat16.
dataset: cub
backbone: {name: vit_base_patch16_224.dino, image_size: 224}
train: {view_bank: 4, precision: bf16}
report:
  departures: [a copy of the images that was re-encoded as JPEG at quality 75]
