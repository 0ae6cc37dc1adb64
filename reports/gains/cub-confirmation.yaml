# The cell of cub.yaml in which GPC gained, beside its start and GCD, on seeds that had no part in choosing it.
extends: cub.yaml
name: gains-cub-confirmation
train: {precision: bf16}
seeds: [1, 2, 3]
grid:
  - method: [gpc]
    train: [{epochs: 1, lr: 1.0e-9}]
  - method: [{name: gcd, output_dim: 128}, {name: gpc, prototype_temperature: 0.1}]
    train.batch_size: [256]
    train.lr: [0.003]
