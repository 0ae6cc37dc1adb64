# GCD's preset, whose learning rate makes the study's small backbone collapse, on that backbone and on the paper's.
name: gains-gcd-rate
dataset: {name: cub, max_per_class: 10}
backbone: {image_size: 64}
method: gcd
train: {view_bank: 2}
evaluate: {every: 0, restarts: 10}
report: {figures: []}
grid:
  backbone.name: [vit_small_patch16_224.dino, vit_base_patch16_224.dino]
  train: [{epochs: 1, lr: 1.0e-9}, {epochs: 12}]
