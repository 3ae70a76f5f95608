# Figure 1 with five narrow ResNet18, sized for two cores.
base:
  model:
    members: 5
    backbone:
      class_path: ResNet18
      init_args: {width: 8}
    optimizer:
      class_path: SGD
      init_args: {lr: 0.05, momentum: 0.9}
  data: {dataset: cifar10, ood: [svhn], test_size: 2000, ood_size: 2000, batch_size: 64}
  trainer: {max_epochs: 30}
variants:
  ensemble: {model: DeepEnsemble}
grid:
  data.train_size: [50, 150, 400, 1000, 2000]
