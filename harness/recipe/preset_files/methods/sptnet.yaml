any: {train.epochs: 1000, train.lr: 0.05, train.lr_floor_ratio: 0.1, train.weight_decay: 0.0005}
cifar10: {method.prompt_lr: 1.0, train.lr: 0.003, method.prompts: patch}
cifar100: {method.prompt_lr: 5.0, train.lr: 0.003, method.prompts: patch}
imagenet100: {method.prompt_lr: 5.0, train.lr: 0.003}
cub: {method.prompt_lr: 25.0, method.entropy_weight: 2.0}
cars: {method.prompt_lr: 10.0}
aircraft: {method.prompt_lr: 1.0}
herbarium19: {method.prompt_lr: 0.5, train.lr: 0.01}
