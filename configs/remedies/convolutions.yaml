# The cures on a small convolutional network.
base: base.yaml
variants:
  ensemble: {}
  Langevin: {model: LangevinEnsemble}
  residual GP: {model: ResidualGP}
grid:
  data.test_size: [1000]
  data.ood_size: [1000]
  data.train_size: [50, 200]
  model.backbone: [ConvNet]
  model.backbone.width: [4, 16]
seeds: [1, 2]
