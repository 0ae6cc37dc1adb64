# Does BIA help? Each method has the rate that did best in cifar100-rates.yaml, which has no regularizer in it.
extends: _cifar100.yaml
seeds: [0, 1, 2, 3, 4]
grid:
  - method: [kmeans]
  - &simgcd
    method: [{name: simgcd, entropy_weight: 4, teacher_warmup_epochs: 1}]
    train.lr: [0.03]
    regularizer: &all [none, bia, vicreg, corinfomax, iso_frob, iso_ent]
  - &cms
    method: [{name: cms, unsup_temperature: 0.3, output_dim: 256}]
    train.lr: [0.01]
    regularizer: *all
  - {<<: *simgcd, regularizer: [bia], regularizer.weight: &weights [0.001, 0.016, 0.064]}
  - {<<: *cms, regularizer: [bia], regularizer.weight: *weights}
  - {<<: *simgcd, regularizer: [none, bia], dataset.label_noise: [0.3]}
  - {<<: *cms, regularizer: [none, bia], dataset.label_noise: [0.3]}
