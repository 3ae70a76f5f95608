# A sweep for regression. It needs no download.
base:
  data: {dataset: diabetes, ood_noise: [2.0], batch_size: 64}
  trainer: {max_epochs: 60}
variants:
  ensemble: {model: DeepEnsemble}
  dropout: {model: MCDropout}
grid:
  data.train_size: [30, 100, 290]
  model.backbone.hidden: [[16], [64], [256]]
seeds: [0, 1, 2]
