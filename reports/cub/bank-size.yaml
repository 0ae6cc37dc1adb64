# What the bank costs in accuracy: SimGCD with two and with four views. The runs with four are those of main.yaml.
extends: _base.yaml
name: cub-bank-size
method: simgcd
seeds: [0, 1, 2]
grid:
  train.view_bank: [2, 4]
