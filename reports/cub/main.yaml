# The CUB column of BIA's Table 1, for the methods that train one block.
extends: _base.yaml
name: cub-main
seeds: [0, 1, 2]
grid:
  - method: [agglomerative, kmeans, gcd]
  - method: [simgcd, cms]
    regularizer: [none, bia]
