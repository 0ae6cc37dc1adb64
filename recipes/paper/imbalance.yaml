# BIA Table A11: SimGCD with and without BIA on CUB, thinned to a long tail.
# Launch: BIA_DATA=~/data bia run paper/imbalance
extends: _base.yaml
dataset: cub
method: simgcd
grid:
  regularizer: [none, bia]
  dataset.imbalance: [5, 10, 15, 20]
report:
  columns: [dataset.imbalance]
