# The baseline's search: five learning rates, judged without hidden labels. Warm-ups keep their share of the epochs.
extends: _base.yaml
name: study-rates
grid:
  method:
    - {name: simgcd, teacher_warmup_epochs: 5}
    - {name: cms, output_dim: 256}
    - {name: gcd, output_dim: 256}
    - {name: selex, output_dim: 256}
    - {name: protogcd, ramp_epochs: 15}
search:
  trials: 5
  objective: neighbours
  prune: false
  space:
    train.lr: [0.003, 0.01, 0.03, 0.1, 0.3]
