# Written by uqhole, format 2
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
  Langevin:
    model: LangevinEnsemble
  residual GP:
    model: ResidualGP
  Laplace:
    model: LastLayerLaplace
    model.samples: 10
    model.prior_precision: 100
grid:
  data.distinct:
  - 50
  data.train_size:
  - 50
  - 2000
  model.backbone.hidden:
  - - 128
    - 64
seeds:
- 1
- 2
- 3
baseline: null
size_axis: null
reference: null
