# BIA Tables A1 to A3: SimGCD with VICReg, over the weights of its variance and covariance terms.
# Launch: BIA_DATA=~/data bia run paper/vicreg-sweep
extends: _base.yaml
method: simgcd
regularizer: vicreg
grid:
  dataset: [cub, cars, aircraft]
  regularizer.variance: [10, 25, 40]
  regularizer.covariance: [0.2, 1, 5]
report:
  rows: [dataset, regularizer.variance]
  columns: [regularizer.covariance]
