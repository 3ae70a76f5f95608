# Figure 1 of Fellaji and Pennerath (arXiv 2407.01985): ten ResNet18 on subsets of CIFAR-10. The paper
# gives no sizes, batch size or learning rate; these follow the authors' ECML PKDD 2024 paper.
# 13 cells. --dry_run estimates 2,500 hours of one CPU core, so it needs GPUs; it has not been run.
base:
  model:
    members: 10
    backbone: ResNet18
    optimizer:
      class_path: SGD
      init_args: {lr: 0.04, momentum: 0.9}
  data: {dataset: cifar10, ood: [svhn], val_size: 0.2, batch_size: 256}
  trainer: {max_epochs: 200}
variants:
  ensemble: {model: DeepEnsemble}
grid:
  data.train_size: [0.005, 0.008, 0.012, 0.019, 0.029, 0.045, 0.07, 0.11, 0.17, 0.27, 0.41, 0.64, 1.0]
