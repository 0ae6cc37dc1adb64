# The rows of BIA Table 1 that the paper quotes from others, and DebGCD, each with and without BIA.
# Launch: BIA_DATA=~/data bia run paper/other-methods-fine
extends: _base.yaml
grid:
  dataset: [cub, cars, aircraft]
  method: [orca, protogcd, pim, dccl, promptcal, activegcd, debgcd]
  regularizer: [none, bia]
