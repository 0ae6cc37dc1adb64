# Baseline against BIA on scikit-learn's digits, in a few minutes on a laptop: bia run quickstart
dataset: digits
backbone: {name: facebook/dinov2-small, image_size: 56}
method: {name: simgcd, hidden_dim: 512}
train: {epochs: 10, lr: 0.01, view_bank: 2}  # the preset rate of 0.1 collapses this backbone
evaluate: {every: 2}
seeds: [0, 1, 2]
grid:
  regularizer: [none, bia]
