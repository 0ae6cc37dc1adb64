# Does SPTNet pass a well-trained SimGCD, given longer? It starts as sptnet-prompts.yaml does, and trains as digits.yaml
# does for four times as long. The second cell is SimGCD alone, on fresh views for as many epochs as both stages.
name: gains-sptnet-long
dataset: {name: digits, max_per_class: 60}
backbone: {name: facebook/dinov2-small, image_size: 28, trainable_blocks: 1}
method: {hidden_dim: 512}
train: {batch_size: 32, lr: 0.01}
evaluate: {every: 0}
report: {figures: []}
seeds: [0, 1, 2]
grid:
  - method:
      - name: sptnet
        prompts: patch
        prompt_lr: 0.4
        prompt_warmup_steps: 18
        period: 6
        start: {train.epochs: 44, train.lr: 0.01, method.teacher_warmup_epochs: 3}
    train: [{epochs: 96, view_bank: 2}]
  - method: [{name: simgcd, teacher_warmup_epochs: 3}]
    train: [{epochs: 140, shared_views: true}]
