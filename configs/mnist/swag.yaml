# SWAG on MNIST, with FashionMNIST as OOD data.
model:
  class_path: SWAG
  init_args:
    samples: 30
    start: 0.5
    backbone:
      class_path: MLP
      init_args: {hidden: [256, 128]}
    optimizer:
      class_path: SGD
      init_args: {lr: 0.05, momentum: 0.9, weight_decay: 0.0005}
data:
  dataset: mnist
  ood: [fashion_mnist]
  batch_size: 128
trainer:
  max_epochs: 20
