# Does contrast explain the AUROC below chance on SVHN? examples/contrast.py writes the two further OOD sets:
# --data.dataset cifar10 --data.ood '[svhn, faint_cifar10.npz, vivid_svhn.npz]'
base: base.yaml
variants:
  not standardised: {data.standardise_each: null}
  standardised: {}
grid:
  data.train_size: [50, 800]
  model.backbone.hidden: [[128, 64]]
seeds: [1, 2, 3]
