# What the BIA paper's experiments share. Each method's own settings come from its preset for the data set.
backbone: {name: vit_base_patch16_224.dino, image_size: 224}
seeds: [0, 1, 2]
