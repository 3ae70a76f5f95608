# A conflictual ensemble on MNIST, with FashionMNIST as OOD data.
model:
  class_path: ConflictualEnsemble
  init_args:
    members: 10
    conflict: 0.05
    backbone:
      class_path: MLP
      init_args: {hidden: [256, 128]}
    optimizer:
      class_path: Adam
      init_args: {lr: 0.001}
data:
  dataset: mnist
  ood: [fashion_mnist]
  batch_size: 128
trainer:
  max_epochs: 20
