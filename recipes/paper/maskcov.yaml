# MaskCOV's row of RAPL Table 8, with every class of SoyAgeing labelled.
# Launch: BIA_DATA=~/data bia run paper/maskcov
extends: _rapl.yaml
dataset: {task: supervised}
method: maskcov
