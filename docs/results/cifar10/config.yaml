# Written by uqhole, format 1
base:
  model.optimizer: torch.optim.SGD
  data.dataset: cifar10
  data.ood:
  - svhn_test_first10000.mat
  data.ood_size: 10000
  data.batch_size: 128
  trainer.max_epochs: 200
  model.optimizer.lr: 0.01
  model.optimizer.momentum: 0.9
variants:
  ensemble:
    model: DeepEnsemble
  dropout:
    model: MCDropout
  dropout, 10 passes:
    model: MCDropout
    model.samples: 10
grid:
  data.train_size:
  - 50
  - 200
  - 500
  - 1000
  - 2000
  model.backbone.hidden:
  - - 32
    - 16
  - - 80
    - 40
  - - 200
    - 100
  - - 512
    - 256
seeds:
- 0
