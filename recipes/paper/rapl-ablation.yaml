# RAPL Table 5: the plain contrastive loss, no region alignment, no proxy regularisation, and the whole.
# Launch: BIA_DATA=~/data bia run paper/rapl-ablation
extends: _rapl.yaml
grid:
  method:
    - {name: rapl, contrast: vcl}
    - {name: rapl, cra_weight: 0}
    - {name: rapl, reg_weight: 0}
    - rapl
report:
  against: {method: rapl}
  parts: {PCL: {method.contrast: pcl}, CRA: method.cra_weight, REG: method.reg_weight}
