# Written by uqhole, format 1
base:
  model: uqhole.MeanFieldVI
  model.prior_std: 1.414
  model.prior_scale: fan_in
  model.optimizer: torch.optim.Adam
  data.dataset: mnist
  data.ood:
  - fashion_mnist
  data.batch_size: 128
  trainer.max_steps: 1500
  model.optimizer.lr: 0.002
variants:
  elbo:
    model.temperature: 1.0
  tempered:
    model.temperature: 0.01
grid:
  data.train_size:
  - 50
  - 200
  - 800
  - 3200
  model.backbone.hidden:
  - - 32
    - 16
  - - 128
    - 64
  - - 512
    - 256
seeds:
- 0
