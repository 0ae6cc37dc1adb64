# Each method beside its starting point, which is its own way of clustering the frozen features, or k-means if it has a
# classifier. The first learning rate and the length were fixed before any result was seen.
extends: _base.yaml
name: gains-methods
train: {epochs: 25, lr: 0.03}
grid:
  - method: [kmeans, spectral]
  - method: &clustering
      - {name: gcd, output_dim: 4096}
      - &pim {name: pim, output_dim: 4096, entropy_weight: 0.1}
      - {name: selex, alpha: 0.1, output_dim: 4096}
    backbone.trainable_blocks: [0]
    train.epochs: [1]
  - method: *clustering
    backbone.trainable_blocks: [1]
  - method:
      - {name: simgcd, entropy_weight: 4, teacher_warmup_epochs: 5}
      - orca
      - {name: protogcd, ramp_epochs: 12}
      - {name: debgcd, entropy_weight: 4, teacher_warmup_epochs: 5, threshold: 0.55, debias_weight: 0.5, detector_weight: 0.001}
      - &dccl {name: dccl, output_dim: 4096, ramp_epochs: 12, lr_warmup_epochs: 1}
      - gpc
    train.batch_size: [128]
  # These four did not gain at that rate, so they were run again at a tenth of it.
  - method: [orca, *dccl, gpc, *pim]
    train.batch_size: [128]
    train.lr: [0.003]
  # ORCA did worse still, so it also got its preset rate and four times as long.
  - method: [orca]
    train.lr: [0.1]
    train.epochs: [100]
