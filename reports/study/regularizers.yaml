# Each regularizer's search: the same five gradient shares, judged without hidden labels. SimGCD has the learning
# rate that rates.yaml found.
extends: _base.yaml
name: study-regularizers
grid:
  - method: [simgcd]
    train.lr: [0.03]
    regularizer: [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
search:
  trials: 5
  objective: neighbours
  prune: false
  space:
    regularizer.gradient_share: [0.01, 0.03, 0.1, 0.3, 1.0]
