# BIA Tables 3 and 4: accuracy when the number of classes is estimated, and the estimates.
# Launch: BIA_DATA=~/data bia run paper/unknown-k
extends: _base.yaml
evaluate: {k: estimated}
grid:
  - dataset: &all [cifar100, imagenet100, cub, cars, aircraft, herbarium19]
    method: [gcd]
  - dataset: *all
    method: [cms]
    regularizer: [none, bia]
