# BIA Figures 3, 5 and 6: what BIA does to the features' entropy, rank and eigenvalues.
# Launch: BIA_DATA=~/data bia run paper/geometry
extends: _base.yaml
grid:
  dataset: [cub, cars, aircraft]
  method: [simgcd, cms]
  regularizer: [none, bia]
