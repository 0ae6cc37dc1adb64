# The same search on GCD, at the learning rate that rates.yaml found for it.
extends: regularizers.yaml
name: study-regularizers-gcd
train: {precision: bf16}
grid:
  - method: [{name: gcd, output_dim: 256}]
    train.lr: [0.003]
    regularizer: [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
