# GPC beside its starting point, on the study's model and schedule.
extends: ../study/_base.yaml
name: gains-cub
method: {name: gpc, hidden_dim: 512}
evaluate: {restarts: 10}
report: {figures: []}
seeds: [0]
grid:
  # It fell at its preset learning rate, so the last has the one that the study's search chose for CMS.
  train: [{epochs: 1, lr: 1.0e-9}, {epochs: 30}, {epochs: 30, lr: 0.003}]
