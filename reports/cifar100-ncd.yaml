# RAPL, its ablation and its baselines on the first 20 classes of the CIFAR-100 images: a check that they run on real
# images. Sizes and schedules are cut to fit a small CPU. With no time to warm up, no rate is above 0.01.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-20", task: ncd, known_classes: 10, test_fraction: 0.33}
backbone: {name: resnet18.a1_in1k, image_size: 64}
method: {hidden_dim: 256, lr_warmup_epochs: 0}
train: {epochs: 4, lr: 0.01}
evaluate: {every: 0}
report: {figures: [phases]}  # the heat maps would hold the images
grid:
  - method: [kmeans, {name: rankstats, ramp_epochs: 3}, uno, iic, comex]
  - method: [rkd]
    train.lr: [0.001]
  - method: [rapl]
    method.contrast: [vcl]
  - method: [rapl]
    method.cra_weight: [0]
  - method: [rapl]
    method.reg_weight: [0]
  - method: [rapl]
    regularizer: [none, bia]
