any: {train.weight_decay: 0.0001, backbone.trainable_blocks: 2}
cars: {backbone.trainable_blocks: 3}
aircraft: {method.alpha: 0.5}
pets: {method.alpha: 0.5}
cifar10: {method.alpha: 0.1}
cifar100: {method.alpha: 0.1}
imagenet100: {method.alpha: 0.1}
herbarium19: {method.balanced: false}
# The authors did not run this one; it takes the settings of the other coarse sets.
fashion_mnist: {method.alpha: 0.1}
