# What `bia discover` trains, where training helps. Its KEY=VALUE arguments override this.
backbone: {name: facebook/dinov2-small, image_size: 224}
method: {name: cms, hidden_dim: 512, output_dim: 256, inference: spectral}
train: {epochs: 10, batch_size: 64, lr: 0.01, view_bank: 2}
evaluate: {every: 0}
