# Does averaging narrow networks collapse uncertainty as widening one does? Compare with target.yaml's ensemble.
base: base.yaml
variants:
  groups: {model: EnsembleOfEnsembles, model.backbone.hidden: [32, 16]}
grid:
  model.group: [1, 4, 16]
  data.train_size: [50, 200, 800]
seeds: [1, 2, 3]
