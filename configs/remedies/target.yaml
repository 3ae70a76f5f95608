# The cures against the plain ensemble and the exact posterior, on seeds that chose none of their settings.
base: base.yaml
variants:
  ensemble: {}
  Langevin: {model: LangevinEnsemble}
  residual GP: {model: ResidualGP}
reference: InfiniteNetwork
grid:
  data.train_size: [50, 200, 800, 2000]
  model.backbone.hidden: [[32, 16], [128, 64], [512, 256]]
seeds: [1, 2, 3]
