like: uno_pretrain
any: {train.epochs: 100, backbone.trainable_blocks: 1}
