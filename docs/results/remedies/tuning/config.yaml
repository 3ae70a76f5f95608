# Written by uqhole, format 1
base:
  model: uqhole.DeepEnsemble
  model.optimizer: torch.optim.SGD
  data.dataset: mnist
  data.ood: []
  data.standardise_each: images
  data.batch_size: 128
  data.val_size: 2000
  data.test_size: 3000
  data.ood_size: 3000
  trainer.max_epochs: 100
  model.optimizer.lr: 0.01
  model.optimizer.momentum: 0.9
variants:
  weight decay 0.001:
    model.optimizer.weight_decay: 0.001
  weight decay 0.01:
    model.optimizer.weight_decay: 0.01
  weight decay 0.05:
    model.optimizer.weight_decay: 0.05
  conflictual 0.01:
    model: ConflictualEnsemble
    model.conflict: 0.01
  conflictual 0.05:
    model: ConflictualEnsemble
    model.conflict: 0.05
  conflictual 0.2:
    model: ConflictualEnsemble
    model.conflict: 0.2
  priors 1:
    model: RandomisedPriorEnsemble
    model.prior_weight: 1
  priors 2:
    model: RandomisedPriorEnsemble
    model.prior_weight: 2
  priors 4:
    model: RandomisedPriorEnsemble
    model.prior_weight: 4
  dropout 0.1:
    model: MCDropout
    model.samples: 10
    model.dropout: 0.1
  dropout 0.25:
    model: MCDropout
    model.samples: 10
    model.dropout: 0.25
  dropout 0.5:
    model: MCDropout
    model.samples: 10
    model.dropout: 0.5
  Laplace evidence:
    model: LastLayerLaplace
    model.samples: 10
  Laplace 10:
    model: LastLayerLaplace
    model.samples: 10
    model.prior_precision: 10
  Laplace 100:
    model: LastLayerLaplace
    model.samples: 10
    model.prior_precision: 100
  SWAG 0.01:
    model: SWAG
    model.samples: 10
    model.snapshot_lr: 0.01
  SWAG 0.05:
    model: SWAG
    model.samples: 10
    model.snapshot_lr: 0.05
  SWAG 0.2:
    model: SWAG
    model.samples: 10
    model.snapshot_lr: 0.2
  sub-networks 0.25:
    model: SubnetworkEnsemble
    model.keep: 0.25
  sub-networks 0.5:
    model: SubnetworkEnsemble
    model.keep: 0.5
  sub-networks 0.75:
    model: SubnetworkEnsemble
    model.keep: 0.75
grid:
  data.test_on_validation:
  - true
  data.dataset:
  - mnist
  - cifar10
  data.train_size:
  - 50
  - 800
  model.backbone.hidden:
  - - 128
    - 64
seeds:
- 0
baseline: null
