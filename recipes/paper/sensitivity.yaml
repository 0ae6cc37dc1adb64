# BIA Figure 4: accuracy against BIA's weight and against the feature dimension. The values are ours.
# Launch: BIA_DATA=~/data bia run paper/sensitivity
extends: _base.yaml
dataset: cub
grid:
  - method: [simgcd, cms]
    regularizer: [none, bia]
    regularizer.weight: [0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032]
  - method: [simgcd, cms]
    regularizer: [none, bia]
    backbone.feature_dim: [64, 128, 256, 512, 768]
