# The recipe against the plain ensemble, on seeds that chose none of its settings.
base: base.yaml
variants:
  ensemble: {}
  remedy: ../remedy.yaml
grid:
  data.train_size: [50, 200, 800, 2000]
  model.backbone.hidden: [[32, 16], [128, 64], [512, 256]]
seeds: [1, 2, 3]
