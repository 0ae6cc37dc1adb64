# First the learning rate, on the baseline alone and with seeds that the study does not use.
extends: _cifar100.yaml
seeds: [100, 101]
grid:
  train.lr: [0.003, 0.01, 0.03, 0.1]
