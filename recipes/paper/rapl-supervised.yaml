# RAPL Table 8: the pre-training alone, with every class of SoyAgeing labelled.
# Launch: BIA_DATA=~/data bia run paper/rapl-supervised
extends: _rapl.yaml
dataset: {task: supervised}
method: rapl
