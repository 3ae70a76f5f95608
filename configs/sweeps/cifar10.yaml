# Figures 2 to 5 on CIFAR-10 pixels, sized for two cores.
base:
  model:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.9}
  data: {dataset: cifar10, ood: [svhn], ood_size: 10000, batch_size: 128}
  trainer: {max_epochs: 200}
variants:
  ensemble: {model: DeepEnsemble}
  dropout: {model: MCDropout}
  dropout, 10 passes: {model: MCDropout, model.samples: 10}
grid:
  data.train_size: [50, 200, 500, 1000, 2000]
  model.backbone.hidden: [[32, 16], [80, 40], [200, 100], [512, 256]]
