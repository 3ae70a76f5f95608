# The cheap causes of the collapse, and the recipe's two halves, on validation data.
base: base.yaml
variants:
  ensemble: {}
  He initialisation: {model.backbone.init: he}
  He initialisation, doubled: {model.backbone.init: he, model.backbone.init_scale: 2}
  equal steps: {trainer.max_epochs: -1, trainer.max_steps: 700}
  rate / 16: {model.optimizer.lr: 0.000625}
  rate × 4: {model.optimizer.lr: 0.04}
  priors alone: {model: RandomisedPriorEnsemble}
  optimiser alone: {model.optimizer.lr: 0.1, model.optimizer.weight_decay: 0.01, trainer.gradient_clip_val: 0.5}
  remedy: ../remedy.yaml
grid:
  data.test_on_validation: [true]
  data.train_size: [50, 800]
  model.backbone.hidden: [[32, 16], [512, 256]]
