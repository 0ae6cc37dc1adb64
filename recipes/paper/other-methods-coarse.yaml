# The rows of BIA Table 2 that the paper quotes from others, and DebGCD, each with and without BIA.
# Launch: BIA_DATA=~/data bia run paper/other-methods-coarse
extends: other-methods-fine.yaml
grid:
  dataset: [cifar100, imagenet100, herbarium19]
