any:
  backbone.name: resnet50.tv_in1k
  backbone.image_size: 448
  backbone.trainable_blocks: all
  train.epochs: 100
  train.batch_size: 24
  train.lr: 0.01
  train.lr_floor_ratio: 0.01
  train.weight_decay: 0.0001
  train.augmentation: strong
gcd: {train.augmentation: crop_upend}
