# Written by uqhole, format 1
base:
  model.members: 5
  model.backbone: uqhole.ResNet18
  model.optimizer: torch.optim.SGD
  data.dataset: cifar10
  data.ood:
  - svhn_test_first10000.mat
  data.test_size: 2000
  data.ood_size: 2000
  data.batch_size: 64
  trainer.max_epochs: 30
  model.backbone.width: 8
  model.optimizer.lr: 0.05
  model.optimizer.momentum: 0.9
variants:
  ensemble:
    model: DeepEnsemble
grid:
  data.train_size:
  - 50
  - 150
  - 400
  - 1000
  - 2000
seeds:
- 0
