# The baseline's search: five learning rates, judged without hidden labels. The later methods compute in bfloat16, so
# that all five fit the budget.
extends: _base.yaml
name: study-rates
grid:
  - method: [simgcd, {name: cms, output_dim: 256}]
  - method: [{name: gcd, output_dim: 256}, {name: selex, output_dim: 256}, protogcd]
    train.precision: [bf16]
search:
  trials: 5
  objective: neighbours
  prune: false
  space:
    train.lr: [0.003, 0.01, 0.03, 0.1, 0.3]
