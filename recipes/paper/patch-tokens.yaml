# BIA Tables A12 and A13: the class token alone, and joined with the mean of the patch tokens.
# Launch: BIA_DATA=~/data bia run paper/patch-tokens
extends: _stress.yaml
grid:
  backbone.features: [cls, cls_patch]
