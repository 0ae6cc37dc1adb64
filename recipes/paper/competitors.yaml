# BIA Table 5 and Figure A1: BIA against two regularizers from self-supervised learning.
# Launch: BIA_DATA=~/data bia run paper/competitors
extends: _base.yaml
grid:
  # Each at a tenth of the method's own gradient, so that these rows compare ideas and not scales. The share is ours.
  - dataset: [cub, cars, aircraft]
    method: [simgcd, cms]
    regularizer: [none, corinfomax, vicreg, bia]
    regularizer.gradient_share: [0.1]
  # Each at BIA's weight of 0.004, to stand beside the paper's figures.
  - dataset: [cub, cars, aircraft]
    method: [simgcd, cms]
    regularizer: [corinfomax, vicreg, bia]
