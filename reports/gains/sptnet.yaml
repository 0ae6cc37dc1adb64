# SPTNet from a SimGCD run of 30 epochs. The curve shows what its prompts, which start as noise, cost at first.
extends: _base.yaml
name: gains-sptnet
method:
  name: sptnet
  prompts: patch
  prompt_lr: 5
  prompt_warmup_steps: 15
  period: 5
  start: {train.epochs: 30, train.lr: 0.03, method.entropy_weight: 4, method.teacher_warmup_epochs: 5}
train: {epochs: 15, lr: 0.003}
evaluate: {every: 1}
