# Written by uqhole, format 1
base:
  data.dataset: diabetes
  data.ood_noise:
  - 2.0
  data.batch_size: 64
  trainer.max_epochs: 60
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
  Laplace:
    model: LastLayerLaplace
    model.samples: 10
    model.prior_precision: 100
grid:
  data.train_size:
  - 30
  - 100
  - 290
  model.backbone.hidden:
  - - 16
  - - 64
  - - 256
seeds:
- 1
- 2
- 3
baseline: null
