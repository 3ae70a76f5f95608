# How overconfident the three usual methods are.
# For CIFAR-10, give it: --data.dataset cifar10 --data.ood '[svhn]'
base: ../remedies/base.yaml
variants:
  ensemble: {}
  dropout: {model: MCDropout}
  mean-field VI:  # tempered, since the true ELBO learns little here; and by steps, which its widths need
    model:
      class_path: MeanFieldVI
      init_args:
        prior_std: 1.414
        prior_scale: fan_in
        temperature: 0.01
        optimizer: {class_path: Adam, init_args: {lr: 0.002}}
    trainer: {max_epochs: -1, max_steps: 600}
grid:
  data.train_size: [50, 200, 800]
  model.backbone.hidden: [[128, 64]]
seeds: [1, 2]
