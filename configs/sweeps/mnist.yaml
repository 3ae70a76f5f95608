# Figures 2 to 5 on MNIST, sized for two cores.
base:
  model:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.9}
  data: {dataset: mnist, ood: [fashion_mnist], batch_size: 128}
  trainer: {max_epochs: 100}
variants:
  ensemble: {model: DeepEnsemble}
  dropout: {model: MCDropout}
grid:
  data.train_size: [50, 200, 500, 2000, 5000]
  model.backbone.hidden: [[32, 16], [80, 40], [200, 100], [512, 256]]
seeds: [0, 1, 2]
