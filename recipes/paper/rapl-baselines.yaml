# RAPL Section 7.2: RAPL and its five baselines on SoyAgeing under NCD, and RAPL on its GCD split.
# Launch: BIA_DATA=~/data bia run paper/rapl-baselines
extends: _rapl.yaml
grid:
  - dataset: &stages [soyageing_r1, soyageing_r3, soyageing_r4, soyageing_r5, soyageing_r6]
    method: [rankstats, uno, iic, rkd, comex, rapl]
  - dataset: *stages
    dataset.task: [gcd]
    method: [rapl]
