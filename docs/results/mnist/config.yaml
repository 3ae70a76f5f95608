# Written by uqhole, format 1
base:
  model.optimizer: torch.optim.SGD
  data.dataset: mnist
  data.ood:
  - fashion_mnist
  data.batch_size: 128
  trainer.max_epochs: 100
  model.optimizer.lr: 0.01
  model.optimizer.momentum: 0.9
variants:
  ensemble:
    model: DeepEnsemble
  dropout:
    model: MCDropout
grid:
  data.train_size:
  - 50
  - 200
  - 500
  - 2000
  - 5000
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
- 1
- 2
