# ActiveGCD from its base, with one label for every ten images.
extends: _base.yaml
name: gains-activegcd
dataset: {scored_on: unlabelled}
method: {name: activegcd, label_budget: 200, start: {train.epochs: 25, method.teacher_warmup_epochs: 5}}
train: {epochs: 15, lr: 0.03}
