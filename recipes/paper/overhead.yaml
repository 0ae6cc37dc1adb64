# BIA Tables A5 and A6: time per epoch, peak memory and BIA's share of a step, with each run alone.
# Launch: BIA_DATA=~/data bia run paper/overhead
extends: _base.yaml
dataset: cub
train: {epochs: 3, profile: true}
evaluate: {every: 0}
grid:
  - method: [selex, simgcd, cms, sptnet]
    regularizer: [none, bia]
  - method: [simgcd]
    regularizer: [none, bia]
    train.batch_size: [64, 128, 192, 256]
