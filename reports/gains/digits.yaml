# Methods beside their starting points, on images that need no download. A slow test runs this.
name: gains-digits
dataset: {name: digits, max_per_class: 60}
evaluate: {every: 0, restarts: 10}
report: {figures: []}
grid:
  # The prompts' rate is CUB's 25 over the 64 times fewer pixels. It was chosen after rates of 5 and 25 had failed.
  - method:
      - name: sptnet
        hidden_dim: 512
        prompts: patch
        prompt_lr: 0.4
        prompt_warmup_steps: 18
        period: 6
        start: {train.epochs: 20, method.teacher_warmup_epochs: 3}
    backbone: &small [{name: facebook/dinov2-small, image_size: 28, trainable_blocks: 1}]
    train: [{epochs: 24, batch_size: 32, lr: 0.01, view_bank: 2}]
  # SimGCD for as many epochs as both of SPTNet's stages. ORCA has the same, and its mark is k-means.
  - method: [{name: kmeans}, {name: simgcd, hidden_dim: 512, teacher_warmup_epochs: 3}, {name: orca}]
    backbone: *small
    train: [{epochs: 44, batch_size: 32, lr: 0.01, view_bank: 2}]
  - dataset.task: [ncd]
    method: [{name: kmeans}, {name: rapl, hidden_dim: 512, hidden_layers: 1, lr_warmup_epochs: 0}]
    backbone: [{name: resnet18.a1_in1k, image_size: 64}]
    train.epochs: [6]
