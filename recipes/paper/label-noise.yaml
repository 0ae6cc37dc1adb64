# BIA Tables A9 and A10: SimGCD and SelEx with and without BIA, with 30% of the labels wrong.
# Launch: BIA_DATA=~/data bia run paper/label-noise
extends: _stress.yaml
dataset: {label_noise: 0.3}
