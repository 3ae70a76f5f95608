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
  remedy:
    model: RandomisedPriorEnsemble
    model.prior_weight: 3.0
    model.optimizer: SGD
    model.optimizer.lr: 0.1
    model.optimizer.momentum: 0.9
    model.optimizer.weight_decay: 0.01
    data.standardise_each: images
    trainer.gradient_clip_val: 0.5
    trainer.gradient_clip_algorithm: norm
grid:
  data.ood:
  - []
  data.ood_classes:
  - - 8
    - 9
  data.ood_noise:
  - - 0.5
    - 1
    - 2
  data.ood_rotation:
  - - 30
    - 60
    - 90
  data.train_size:
  - 50
  - 800
  model.backbone.hidden:
  - - 32
    - 16
  - - 512
    - 256
seeds:
- 1
- 2
- 3
baseline: null
