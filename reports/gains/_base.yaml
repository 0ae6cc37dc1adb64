# Does each method gain over its own starting point? These are the images and the model of cifar100-methods.yaml.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-6k", known_classes: 80, max_per_class: 20}
backbone: {name: facebook/dinov2-small, image_size: 56}
method: {hidden_dim: 512}
train: {view_bank: 4}
evaluate: {every: 0, restarts: 10}
report: {figures: []}
