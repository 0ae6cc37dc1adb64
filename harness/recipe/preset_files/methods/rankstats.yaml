like: rankstats_pretrain
any: {train.epochs: 200, train.lr: 0.1}
