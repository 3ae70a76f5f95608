# Every built-in method through the six tests, on MNIST. docs/leaderboard.md has the other data sets' commands.
# To add your own method, give it one line under `variants`, and run this again with the same --out.
base:
  data: {dataset: mnist, ood: [fashion_mnist], standardise_each: images, batch_size: 64}
  data.val_size: 500
  data.test_size: 1000
  data.ood_size: 1000
  trainer.max_steps: 300
variants:
  one network: {model: Deterministic}
  ensemble: {model: DeepEnsemble, model.members: 4}
  packed ensemble: {model: PackedEnsemble}
  BatchEnsemble: {model: BatchEnsemble}
  conflictual ensemble: {model: ConflictualEnsemble}
  ensemble of ensembles: {model: EnsembleOfEnsembles, model.members: 4, model.group: 2}
  randomised priors: {model: RandomisedPriorEnsemble, model.members: 4}
  sub-networks: {model: SubnetworkEnsemble, model.samples: 4}
  MC-Dropout: {model: MCDropout}
  mean-field VI: {model: MeanFieldVI}
  SWAG: {model: SWAG}
  Laplace: {model: LastLayerLaplace}
  SNGP: {model: SNGP}
  evidential: {model: Evidential, model.warmup_epochs: 0}  # since an epoch's length grows with the data
  Langevin: {model: LangevinEnsemble, model.members: 4, model.samples: 40}
  residual GP: {model: ResidualGP, model.members: 4}
  Gaussian process: {model: GaussianProcess}
  infinite network: {model: InfiniteNetwork}
  forest: {model: Estimator, model.estimator: sklearn.ensemble.RandomForestClassifier}
  mended forest: {model: MendedEstimator, model.estimator: sklearn.ensemble.RandomForestClassifier}
tune:
  model.optimizer.lr: [0.0001, 0.0003, 0.001, 0.003, 0.01]
  model.dropout: [0.1, 0.25, 0.5]
  model.temperature: [0.01, 0.1, 1.0]
  model.bound: [1.0, 3.0, 10.0]
  model.penalty: [0.01, 0.1, 1.0]
grid:
  data.train_size: [100, 300, 1000]
  model.backbone.hidden: [[32, 16], [256, 128]]
seeds: [1, 2, 3]
baseline: ensemble
