like: uno_pretrain
any: {train.lr: 0.1, train.lr_floor_ratio: 0.01, train.weight_decay: 0.00015}
