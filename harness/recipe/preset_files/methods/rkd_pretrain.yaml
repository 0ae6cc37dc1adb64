like: uno_pretrain
any: {train.epochs: 100, train.lr_floor_ratio: 0.01, train.weight_decay: 0.00015}
