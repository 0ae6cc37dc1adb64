cub: {method.entropy_weight: 2.0}
cifar100: {method.entropy_weight: 4.0}
