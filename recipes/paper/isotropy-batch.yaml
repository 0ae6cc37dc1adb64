# BIA Table A4: three ways to ask for isotropy, at three batch sizes.
# Launch: BIA_DATA=~/data bia run paper/isotropy-batch
extends: _base.yaml
dataset: cub
method: simgcd
grid:
  regularizer: [none, iso_frob, iso_ent, bia]
  train.batch_size: [32, 64, 128]
report:
  columns: [train.batch_size]
