# The bank against fresh views, with and without BIA, on a model and a schedule for which two CPU cores can pay. The
# preset learning rate collapses this backbone, so it has the quickstart's.
extends: _base.yaml
name: cub-fresh-views
dataset: {max_per_class: 15}
backbone: {name: facebook/dinov2-small, image_size: 84}
method: {name: simgcd, teacher_warmup_epochs: 5}
train: {epochs: 30, lr: 0.01, precision: fp32}
evaluate: {every: 0}
seeds: [0, 1, 2]
grid:
  - train.view_bank: [0]
    train.shared_views: [true]
    regularizer: [none, bia]
  - train.view_bank: [2, 4]
    regularizer: [none, bia]
