# Clustering of frozen features: the rows of the published table that need no training.
extends: _base.yaml
name: cub-frozen
seeds: [0, 1, 2]
grid:
  method: [agglomerative, kmeans]
