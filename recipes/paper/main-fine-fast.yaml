# BIA Table 1 at a fraction of the cost: every run draws from one pool of fresh views, and trains in bfloat16.
# Launch: BIA_DATA=~/data bia run paper/main-fine-fast
extends: main-fine.yaml
train: {shared_views: true, precision: bf16}
