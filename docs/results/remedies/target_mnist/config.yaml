# Written by uqhole, format 3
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
grid:
  data.train_size:
  - 50
  - 200
  - 800
  - 2000
  model.backbone.hidden:
  - - 32
    - 16
  - - 128
    - 64
  - - 512
    - 256
seeds:
- 1
- 2
- 3
baseline: null
size_axis: null
reference:
  model: InfiniteNetwork
tune: {}
