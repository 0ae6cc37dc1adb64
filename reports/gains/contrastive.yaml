# GCD and SelEx at their preset learning rate and a tenth of it, for few and for more steps. The first grid is their
# starting point: each one's own clustering of the frozen features.
extends: _base.yaml
name: gains-contrastive
seeds: [0, 1]
grid:
  - method: &both [{name: gcd, output_dim: 4096}, {name: selex, alpha: 0.1, output_dim: 4096}]
    backbone.trainable_blocks: [0]
    train.epochs: [1]
  - method: *both
    backbone.trainable_blocks: [1]
    train.lr: [0.1, 0.01]
    train.epochs: [10, 50]
