# BIA Appendix B.1: the Bures distance against its nuclear-norm form.
# Launch: BIA_DATA=~/data bia run paper/bures-vs-nuclear
extends: _base.yaml
dataset: cub
method: simgcd
grid:
  regularizer:
    - {name: bia, form: nuclear, label: Nuclear}
    - {name: bia, form: bures, label: Bures}
report: {against: Nuclear}
