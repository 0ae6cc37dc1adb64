# BIA Table 5 and Figure A1: BIA against two regularizers from self-supervised learning.
# Launch: BIA_DATA=~/data bia run paper/competitors
extends: _base.yaml
grid:
  dataset: [cub, cars, aircraft]
  method: [simgcd, cms]
  regularizer: [none, corinfomax, vicreg, bia]
