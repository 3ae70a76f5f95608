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
  dropout:
    model: MCDropout
grid:
  data.train_size:
  - 40000
  model.backbone.hidden:
  - - 32
    - 16
  - - 80
    - 40
seeds:
- 0
