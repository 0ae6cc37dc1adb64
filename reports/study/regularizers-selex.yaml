# The same search on SelEx, at the learning rate that rates.yaml found for it.
extends: regularizers.yaml
name: study-regularizers-selex
train: {precision: bf16}
grid:
  - method: [{name: selex, output_dim: 256}]
    train.lr: [0.003]
    regularizer: [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
