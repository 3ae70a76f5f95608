# Mean-field VI with ResNet18 on CIFAR-10, and SVHN as OOD data. Sized for a GPU: on a CPU,
# lower model.backbone.width and data.train_size.
model:
  class_path: MeanFieldVI
  init_args:
    samples: 30
    prior_std: 1.414
    prior_scale: fan_in
    temperature: 0.01
    backbone:
      class_path: ResNet18
      init_args: {width: 64}
    optimizer:
      class_path: AdamW
      init_args: {lr: 0.003, weight_decay: 0.0}
    scheduler:
      class_path: CosineAnnealingLR
      init_args: {T_max: 50}  # keep equal to trainer.max_epochs
data:
  dataset: cifar10
  ood: [svhn]
  augment: [crop, flip]
  batch_size: 128
trainer:
  max_epochs: 50
