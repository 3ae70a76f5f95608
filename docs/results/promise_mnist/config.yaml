# Written by uqhole, format 1
base:
  model: uqhole.DeepEnsemble
  model.optimizer: torch.optim.SGD
  data.dataset: mnist
  data.ood:
  - fashion_mnist
  data.standardise_each: images
  data.batch_size: 128
  data.val_size: 2000
  data.test_size: 3000
  data.ood_size: 3000
  trainer.max_epochs: 100
  model.optimizer.lr: 0.01
  model.optimizer.momentum: 0.9
variants:
  ensemble: {}
  dropout:
    model: MCDropout
  mean-field VI:
    model: MeanFieldVI
    model.prior_std: 1.414
    model.prior_scale: fan_in
    model.temperature: 0.01
    model.optimizer: Adam
    model.optimizer.lr: 0.002
    trainer.max_epochs: -1
    trainer.max_steps: 600
grid:
  data.train_size:
  - 50
  - 200
  - 800
  model.backbone.hidden:
  - - 128
    - 64
seeds:
- 1
- 2
baseline: null
size_axis: null
reference: null
