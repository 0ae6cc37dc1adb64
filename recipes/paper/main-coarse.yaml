# BIA Table 2: the methods of Table 1 on CIFAR-100, ImageNet-100 and Herbarium19.
# Launch: BIA_DATA=~/data bia run paper/main-coarse
extends: main-fine.yaml
grid:
  dataset: [cifar100, imagenet100, herbarium19]
