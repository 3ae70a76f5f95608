# The remedies on a table with a numeric target. It needs no download.
base:
  data: {dataset: diabetes, ood_noise: [2.0], batch_size: 64}
  trainer: {max_epochs: 60}
variants:
  ensemble: {}
  remedy: ../remedy.yaml
  Laplace: {model: LastLayerLaplace, model.samples: 10, model.prior_precision: 100}
grid:
  data.train_size: [30, 100, 290]
  model.backbone.hidden: [[16], [64], [256]]
seeds: [1, 2, 3]
