# The study's setting: 60 CIFAR-100 images per class, and sizes that two CPU cores can afford.
# The loss settings are each method's CIFAR-100 preset. SimGCD's teacher warms up for the same share of the epochs.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-6k", known_classes: 80}
backbone: {name: facebook/dinov2-small, image_size: 112}
method: {hidden_dim: 512}
train: {epochs: 7, view_bank: 2, lr_floor_ratio: 0.001}
evaluate: {every: 0}
grid:
  method:
    - {name: simgcd, entropy_weight: 4, teacher_warmup_epochs: 1}
    - {name: cms, unsup_temperature: 0.3, output_dim: 256}
