# The default sweep. It needs no download.
base:
  model:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.9}
  data: {dataset: digits}
  trainer: {max_epochs: 100}
variants:
  ensemble: {model: DeepEnsemble}
  dropout: {model: MCDropout}
grid:
  data.train_size: [48, 200, 800]
  model.backbone.hidden: [[32, 16], [96, 48], [256, 128]]
seeds: [0, 1, 2]
