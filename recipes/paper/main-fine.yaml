# BIA Table 1: each method with and without BIA on the fine-grained sets, and Ward on frozen features.
# Launch: BIA_DATA=~/data bia run paper/main-fine
extends: _base.yaml
grid:
  dataset: [cub, cars, aircraft]
  method: [agglomerative, gcd, selex, simgcd, cms, sptnet]
  regularizer: [none, bia]
