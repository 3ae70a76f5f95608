# A control: 50 images, merely repeated, hold no more knowledge, so uncertainty should not fall.
base: base.yaml
variants:
  ensemble: {}
  Langevin: {model: LangevinEnsemble}
  residual GP: {model: ResidualGP}
  Laplace: {model: LastLayerLaplace, model.samples: 10, model.prior_precision: 100}
grid:
  data.distinct: [50]
  data.train_size: [50, 2000]
  model.backbone.hidden: [[128, 64]]
seeds: [1, 2, 3]
