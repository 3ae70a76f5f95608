# Mean-field VI on CIFAR-10 pixels, sized for two cores. Every cell takes the same number of steps,
# because a small subset's 100 epochs would end before the posterior's widths had moved.
base:
  model:
    class_path: MeanFieldVI
    init_args:
      prior_std: 1.414
      prior_scale: fan_in
      optimizer:
        class_path: Adam
        init_args: {lr: 0.002}
  data: {dataset: cifar10, ood: [svhn], ood_size: 10000, batch_size: 128}
  trainer: {max_steps: 1500}
variants:
  tempered: {model.temperature: 0.01}
grid:
  data.train_size: [50, 200, 800, 3200]
  model.backbone.hidden: [[32, 16], [128, 64], [512, 256]]
