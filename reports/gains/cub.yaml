# GPC beside its starting point, on the study's model and schedule. It falls, so it also runs without its loss on
# prototypes, which leaves GCD, and with that loss at a tenth of the released temperature.
extends: ../study/_base.yaml
name: gains-cub
evaluate: {restarts: 10}
report: {figures: []}
seeds: [0]
grid:
  - method: [gpc]
    train: [{epochs: 1, lr: 1.0e-9}]
  - method: [{name: gcd, output_dim: 128}, gpc, {name: gpc, prototype_temperature: 0.1}]
    train.batch_size: [256]
    # These are the preset's rate and the one that the study's search chose for CMS.
    train.lr: [0.1, 0.003]
