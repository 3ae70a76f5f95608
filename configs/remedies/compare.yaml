# Every remedy on one grid, with 10 samples each and the settings that tuning.yaml chose.
base: base.yaml
baseline: ensemble
variants:
  ensemble: {}
  not standardised: {data.standardise_each: null}
  weight decay: {model.optimizer.weight_decay: 0.05}
  conflictual: {model: ConflictualEnsemble, model.conflict: 0.05}
  priors: {model: RandomisedPriorEnsemble, model.prior_weight: 2}
  remedy: ../remedy.yaml
  dropout: {model: MCDropout, model.samples: 10, model.dropout: 0.5}
  Laplace: {model: LastLayerLaplace, model.samples: 10, model.prior_precision: 100}
  SWAG: {model: SWAG, model.samples: 10, model.snapshot_lr: 0.01}
  sub-networks: {model: SubnetworkEnsemble, model.keep: 0.5}
grid:
  data.train_size: [50, 200, 800, 2000]
  model.backbone.hidden: [[32, 16], [128, 64], [512, 256]]
seeds: [1, 2, 3]
