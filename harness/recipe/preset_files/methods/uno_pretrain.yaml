any: {train.epochs: 200, train.lr: 0.01, train.lr_floor_ratio: 0.1, train.weight_decay: 0.0001}
# As the RAPL paper ran its baselines. Under GCD they keep the other GCD methods' backbone, views and batch.
ncd: &as_in_rapl
  backbone.name: resnet50.tv_in1k
  backbone.image_size: 448
  backbone.trainable_blocks: all
  train.batch_size: 32
  train.augmentation: strong
supervised: *as_in_rapl
