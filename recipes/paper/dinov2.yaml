# The DINOv2 tables of SEAL, HypCD and NC-GCD, with and without BIA. Each method keeps its presets for DINO.
# Launch: BIA_DATA=~/data bia run paper/dinov2
extends: _base.yaml
backbone: {name: vit_base_patch14_reg4_dinov2.lvd142m}
grid:
  dataset: [cub, cars, aircraft]
  method: [kmeans, gcd, simgcd, selex, protogcd, debgcd]
  regularizer: [none, bia]
