# The baseline's search: five learning rates, judged without hidden labels.
extends: _base.yaml
name: study-rates
grid:
  method:
    - simgcd
    - {name: cms, output_dim: 256}
    - {name: gcd, output_dim: 256}
    - {name: selex, output_dim: 256}
    - protogcd
search:
  trials: 5
  objective: neighbours
  prune: false
  space:
    train.lr: [0.003, 0.01, 0.03, 0.1, 0.3]
