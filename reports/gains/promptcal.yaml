# Both of PromptCAL's stages. Its gradients cross every block, so it gets only ten classes.
extends: _base.yaml
name: gains-promptcal
dataset: {root: "${BIA_DATA}/cifar100-10", known_classes: 5, max_per_class: 32}
train: {batch_size: 32, lr: 0.03, view_bank: 0}
grid:
  # Its own clustering of the frozen features, without prompts and with untrained ones.
  - method: [{name: gcd, output_dim: 4096}]
    backbone.trainable_blocks: [0]
    train.epochs: [1]
  - method: [{name: promptcal_warmup, output_dim: 4096}]
    train.lr: [1e-12]
    train.epochs: [1]
  # The lower rate was added once the first had failed.
  - method: [{name: promptcal, output_dim: 4096, memory_size: 256, contrasted: 128, start: {train.epochs: 6}}]
    train.lr: [0.03, 0.003]
    train.epochs: [4]
