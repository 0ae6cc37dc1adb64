# The rows of BIA Tables 3 and 4 that the paper quotes from others, each with and without BIA.
# Launch: BIA_DATA=~/data bia run paper/other-methods-unknown-k
extends: _base.yaml
evaluate: {k: estimated}
grid:
  dataset: [cifar100, imagenet100, cub, cars, aircraft, herbarium19]
  method: [pim, dccl, {name: gpc, mode: estimating}]
  regularizer: [none, bia]
