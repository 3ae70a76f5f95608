# The plain ensemble that this folder's sweeps start from.
# For CIFAR-10, give them: --data.dataset cifar10 --data.ood '[svhn]'
model:
  class_path: DeepEnsemble
  init_args:
    optimizer:
      class_path: SGD
      init_args: {lr: 0.01, momentum: 0.9}
data:
  dataset: mnist
  ood: [fashion_mnist]
  standardise_each: images
  batch_size: 128
  val_size: 2000
  test_size: 3000
  ood_size: 3000
trainer:
  max_epochs: 100
