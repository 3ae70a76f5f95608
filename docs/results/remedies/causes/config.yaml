# Written by uqhole, format 1
base:
  model: uqhole.DeepEnsemble
  model.optimizer: torch.optim.SGD
  data.dataset: cifar10
  data.ood:
  - svhn_test_first10000.mat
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
  He initialisation:
    model.backbone.init: he
  He initialisation, doubled:
    model.backbone.init: he
    model.backbone.init_scale: 2
  equal steps:
    trainer.max_epochs: -1
    trainer.max_steps: 700
  rate / 16:
    model.optimizer.lr: 0.000625
  rate × 4:
    model.optimizer.lr: 0.04
  priors alone:
    model: RandomisedPriorEnsemble
  optimiser alone:
    model.optimizer.lr: 0.1
    model.optimizer.weight_decay: 0.01
    trainer.gradient_clip_val: 0.5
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
  data.test_on_validation:
  - true
  data.train_size:
  - 50
  - 800
  model.backbone.hidden:
  - - 32
    - 16
  - - 512
    - 256
seeds:
- 0
baseline: null
