# Does BIA help on CUB, and does it beat its competitors? The plan was fixed before any result: for each method in the
# order below, search the learning rate (rates.yaml), and then each regularizer's strength (regularizers.yaml), until
# ten hours of two CPU cores are spent. The model, the heads and the schedule are cut to fit that budget.
dataset: cub
backbone: {name: vit_small_patch16_224.dino, image_size: 128, trainable_blocks: 1}
method: {hidden_dim: 512}
train: {epochs: 30, view_bank: 4}
evaluate: {every: 0}
seeds: [0, 1, 2, 3, 4]
report:
  departures: [a copy of the images that was re-encoded as JPEG at quality 75]
