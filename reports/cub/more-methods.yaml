# The further methods that can train from the bank, on about a quarter of each schedule, with ramps cut to match.
# GPC's own schedule is short already, and DebGCD trains one block in place of its two.
extends: _base.yaml
name: cub-more-methods
backbone: {trainable_blocks: 1}
train: {epochs: 50}
evaluate: {every: 0}
seeds: [0]
grid:
  - method:
      - orca
      - {name: protogcd, ramp_epochs: 25}
      - {name: debgcd, teacher_warmup_epochs: 8}
      - pim
      - {name: dccl, ramp_epochs: 25, lr_warmup_epochs: 1}
  - method: [gpc]
    train.epochs: [60]
  # Added after DCCL had fallen: without its warm-up, the losses leap in the first epoch that trains.
  - method: [{name: dccl, ramp_epochs: 25}]
  # Added after ORCA had ended under k-means.
  - method: [orca]
    train.epochs: [200]
  # GPC's published figure is with K unknown.
  - method: [{name: gpc, mode: estimating}]
    train.epochs: [60]
    evaluate.k: [estimated]
  # Our copy has no test split, which is what ActiveGCD's authors score.
  - method: [{name: activegcd, start: {train.epochs: 25, method.teacher_warmup_epochs: 8}}]
    train.epochs: [20]
    dataset.scored_on: [unlabelled]
  # The methods that cluster start from their own clustering of the frozen features. DCCL's is GPC's.
  - method: [pim, gpc]
    train: [{epochs: 1, lr: 1.0e-9}]
