# MC-Dropout of cifar10.yaml, carried on to much data.
base:
  model:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.9}
  data: {dataset: cifar10, ood: [svhn], ood_size: 10000, batch_size: 128}
  trainer: {max_epochs: 200}
variants:
  dropout: {model: MCDropout}
grid:
  data.train_size: [40000]
  model.backbone.hidden: [[32, 16], [80, 40]]
