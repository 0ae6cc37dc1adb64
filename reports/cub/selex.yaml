# SelEx with one trained block in place of its two, so that it reads the same bank as the others.
extends: _base.yaml
name: cub-selex
method: selex
backbone: {trainable_blocks: 1}
seeds: [0]
