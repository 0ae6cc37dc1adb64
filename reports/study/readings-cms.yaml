# The readings of readings.yaml on CMS, for which BIA's paper reports its largest gain on CUB, and a weight on each side
# of the paper's.
extends: _base.yaml
name: study-readings-cms
method: {name: cms, output_dim: 256}
train: {lr: 0.003}
seeds: [0, 1, 2]
grid:
  regularizer:
    - none
    - bia
    - {name: bia, rows: all}
    - {name: bia, views: stacked}
    - {name: bia, normalize: false}
    - {name: bia, reads: projections}
    - {name: bia, weight: 0.001}
    - {name: bia, weight: 0.016}
