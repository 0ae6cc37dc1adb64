# BIA Tables A7 and A8: SimGCD and SelEx with and without BIA, at three batch sizes.
# Launch: BIA_DATA=~/data bia run paper/batch-size
extends: _stress.yaml
grid:
  train.batch_size: [32, 64, 128]
