# BIA at its paper's weight, as we read the paper and in the four other ways that it can be read.
extends: _base.yaml
name: study-readings
method: simgcd
train: {lr: 0.03}
grid:
  regularizer:
    - none
    - bia
    - {name: bia, rows: all}
    - {name: bia, views: stacked}
    - {name: bia, normalize: false}
    - {name: bia, reads: projections}
