any: {train.lr: 0.05, train.lr_floor_ratio: 0.005}
cifar100: &coarse {train.lr: 0.01, train.lr_floor_ratio: 0.001, method.unsup_temperature: 0.3}
imagenet100: *coarse
# The authors ran neither of these; they take the settings of the other coarse sets.
cifar10: *coarse
fashion_mnist: *coarse
