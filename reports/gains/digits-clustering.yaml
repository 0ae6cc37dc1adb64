# The methods that cluster, beside their own clustering of the frozen features. A slow test runs some of this.
name: gains-digits-clustering
dataset: {name: digits, max_per_class: 60}
backbone: {name: facebook/dinov2-small, image_size: 28}
method: {hidden_dim: 512}
train: {batch_size: 32, view_bank: 2}
evaluate: {every: 0, restarts: 10}
report: {figures: []}
seeds: [0, 1, 2, 3, 4]
grid:
  - method: [&gcd {name: gcd, output_dim: 1024}, &selex {name: selex, output_dim: 1024}, {name: gpc}]
    backbone.trainable_blocks: [0]
    train.epochs: [1]
  - method: [*gcd, *selex, {name: gpc}, {name: gpc, prototype_temperature: 0.1}]
    backbone.trainable_blocks: [1]
    train.epochs: [20]
    train.lr: [0.01, 0.001]
