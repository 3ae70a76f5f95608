# An ensemble of ImageNet ResNets, fine-tuned on 1,000 CIFAR-10 images, with SVHN as OOD data.
# It needs timm. Remove `size` to use the model's own 224 pixels, as suits a GPU.
model:
  class_path: DeepEnsemble
  init_args:
    members: 3
    own_order: true
    backbone:
      class_path: Timm
      init_args: {name: timm/resnet18.a1_in1k, size: 64}
    optimizer:
      class_path: AdamW
      init_args: {lr: 0.001}
data:
  dataset: cifar10
  ood: [svhn]
  augment: [crop, flip]
  train_size: 1000
  val_size: 200
  test_size: 2000
  ood_size: 2000
  batch_size: 50
  eval_batch_size: 128
trainer:
  max_epochs: 5
