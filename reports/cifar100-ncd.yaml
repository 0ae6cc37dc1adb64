# RAPL, its ablation and its baselines on the first ten classes of the CIFAR-100 images: a check that they run on real
# images. Sizes and schedules are cut to fit a small CPU. The baselines keep their presets' rates. RAPL has ten times
# its own, at which its proxies hardly move in so few steps.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-10", task: ncd, known_classes: 5, test_fraction: 0.33}
backbone: {name: resnet18.a1_in1k, image_size: 64, trainable_blocks: 1}
method: {hidden_dim: 256, hidden_layers: 1, lr_warmup_epochs: 0, start: {train.epochs: 40}}
train: {epochs: 12}
evaluate: {every: 0}
report: {figures: [phases]}  # the heat maps would hold the images
grid:
  - method: [kmeans, {name: rankstats, ramp_epochs: 9}, uno, iic, rkd, comex]
  - method: [{name: rapl, contrast: vcl}, {name: rapl, cra_weight: 0}, {name: rapl, reg_weight: 0}]
    train.lr: [0.1]
  - method: [rapl]
    train.lr: [0.1]
    regularizer: [none, bia]
