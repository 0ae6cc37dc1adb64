like: rkd_pretrain
any: {train.epochs: 500, train.lr: 0.001, train.lr_floor_ratio: 0.1}
