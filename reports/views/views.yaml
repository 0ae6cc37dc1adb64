# What shared views and a view bank cost in accuracy and in spread, beside each run's own fresh views.
name: views
dataset: {name: folder, root: "${BIA_DATA}/cifar100-6k", known_classes: 80, max_per_class: 20}
backbone: {name: facebook/dinov2-small, image_size: 56}
method: {name: simgcd, hidden_dim: 512, entropy_weight: 4, teacher_warmup_epochs: 5}
train: {epochs: 10, lr: 0.01, precision: bf16}
evaluate: {every: 0}
seeds: [0, 1, 2, 3, 4]
grid:
  - train.view_bank: [0, 2, 4]
  - train.shared_views: [true]
    train.refresh: [1, 0.25]
