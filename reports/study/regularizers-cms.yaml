# The same search on CMS, at the learning rate that rates.yaml found for it.
extends: regularizers.yaml
name: study-regularizers-cms
grid:
  - method: [{name: cms, output_dim: 256}]
    train.lr: [0.003]
    regularizer: [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
