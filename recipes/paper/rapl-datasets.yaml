# RAPL Table 7: RAPL, UNO and IIC on two more sets of leaves, and on CUB and Cars under NCD.
# Launch: BIA_DATA=~/data bia run paper/rapl-datasets
extends: _rapl.yaml
grid:
  dataset: [cotton80, soygene, cub, cars]
  method: [uno, iic, rapl]
