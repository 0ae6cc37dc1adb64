# The data sets and methods of the paper's stress tests.
extends: _base.yaml
grid:
  dataset: [cub, cars, cifar100]
  method: [simgcd, selex]
  regularizer: [none, bia]
