# The quickstart, with the baseline tuned as hard as BIA and no hidden label read: bia search quickstart-search
extends: quickstart
train: {epochs: 6}
search:
  trials: 12
  round: 6
  space:
    train.lr: {low: 1e-3, high: 1e-1, log: true}
    method.entropy_weight: [0.5, 1, 2, 4]
    regularizer.weight: {low: 1e-4, high: 1e-1, log: true}
