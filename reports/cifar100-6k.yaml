# SimGCD with and without BIA, beside k-means on the frozen features, on 60 CIFAR-100 images per class.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-6k", known_classes: 80}
backbone: {name: facebook/dinov2-small, image_size: 84}
method: {name: simgcd, hidden_dim: 512, entropy_weight: 4}
train: {epochs: 10, view_bank: 2}
evaluate: {every: 2}
seeds: [0, 1, 2]
grid:
  method: [kmeans, simgcd]
  train.lr: [0.1, 0.01]  # the preset, and a lower rate: a gain can be a badly tuned baseline
  regularizer: [none, bia]
