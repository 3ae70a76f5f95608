# Figures 2 to 5 of Fellaji and Pennerath (arXiv 2407.01985) on MNIST. The paper gives no grid, batch
# size or learning rate; these follow the authors' ECML PKDD 2024 paper.
# 130 cells. --dry_run estimates 18 hours of one CPU core; it has not been run in full.
base:
  model:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.95}
  data: {dataset: mnist, ood: [fashion_mnist], val_size: 0.2, batch_size: 256}
  trainer: {max_epochs: 100}
variants:
  ensemble: {model: DeepEnsemble}
  dropout: {model: MCDropout}
grid:
  data.train_size: [0.005, 0.008, 0.012, 0.019, 0.029, 0.045, 0.07, 0.11, 0.17, 0.27, 0.41, 0.64, 1.0]
  model.backbone.hidden: [[128, 64], [256, 128], [512, 256], [1024, 512], [2048, 1024]]
