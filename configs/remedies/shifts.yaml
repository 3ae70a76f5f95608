# Other kinds of unfamiliar input: two held-out classes, and graded noise and rotation.
base: base.yaml
variants:
  ensemble: {}
  remedy: ../remedy.yaml
grid:
  data.ood: [[]]
  data.ood_classes: [[8, 9]]
  data.ood_noise: [[0.5, 1, 2]]
  data.ood_rotation: [[30, 60, 90]]
  data.train_size: [50, 800]
  model.backbone.hidden: [[32, 16], [512, 256]]
seeds: [1, 2, 3]
