like: rapl_pretrain
