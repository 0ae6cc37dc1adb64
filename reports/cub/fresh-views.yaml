# The bank against fresh views, on a model and a schedule for which two CPU cores can pay. The preset learning rate
# collapses this backbone, so it has the quickstart's.
extends: _base.yaml
name: cub-fresh-views
dataset: {max_per_class: 15}
backbone: {name: facebook/dinov2-small, image_size: 84}
method: {name: simgcd, teacher_warmup_epochs: 5}
train: {epochs: 30, lr: 0.01}
seeds: [0, 1, 2]
grid:
  train.view_bank: [0, 2, 4]
