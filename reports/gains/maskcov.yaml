# MaskCOV on ten classes. The curve shows where it starts.
name: gains-maskcov
dataset: {name: folder, root: "${BIA_DATA}/cifar100-10", task: supervised}
backbone: {name: resnet18.a1_in1k, image_size: 64}
method: maskcov
train: {epochs: 6}
evaluate: {every: 1}
report: {figures: []}
