# The same search on ProtoGCD, at the learning rate that rates.yaml found for it.
extends: regularizers.yaml
name: study-regularizers-protogcd
train: {precision: bf16}
grid:
  - method: [protogcd]
    train.lr: [0.1]
    regularizer: [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
