# Every method with and without BIA on 20 CIFAR-100 images per class: a check that they run on real images.
# The rates and loss settings are each method's CIFAR-100 preset; the sizes and schedules are cut to fit a small CPU.
dataset: {name: folder, root: "${BIA_DATA}/cifar100-6k", known_classes: 80, max_per_class: 20}
backbone: {name: facebook/dinov2-small, image_size: 56}
method: {hidden_dim: 512}
train: {epochs: 10, view_bank: 2}
evaluate: {every: 0}
seeds: [0]
grid:
  - method: [kmeans, agglomerative, {name: gcd, output_dim: 4096}]
    regularizer: &pair [none, bia]
    evaluate: [{k: both, k_max: 200}]
  - method: [{name: cms, unsup_temperature: 0.3}]
    regularizer: *pair
    train: [{lr: 0.01, lr_floor_ratio: 0.001}]
    evaluate.k: [both]
  - method: [{name: simgcd, entropy_weight: 4}]
    regularizer: *pair
  - method: [{name: selex, alpha: 0.1, output_dim: 4096}]
    regularizer: *pair
    train.epochs: [5]
  - method:
      - name: sptnet
        prompts: patch
        prompt_lr: 5
        prompt_warmup_steps: 5
        period: 5
        start: {train.epochs: 10, train.lr: 0.1, method.entropy_weight: 4}
    regularizer: *pair
    train: [{epochs: 1, lr: 0.003}]
