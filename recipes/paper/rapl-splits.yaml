# RAPL Table 9 and Figures 7 to 10: the number of old classes on R1, the loss terms and the heat maps.
# Launch: BIA_DATA=~/data bia run paper/rapl-splits
extends: _rapl.yaml
dataset: soyageing_r1
method: rapl
grid:
  dataset: null
  dataset.known_classes: [33, 66, 99, 132, 165]
