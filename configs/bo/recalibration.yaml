# The paired effect of recalibration, on three problems of synthetic.yaml.
problems:
  - {name: Ackley, dim: 4}
  - {name: Schwefel20, dim: 6}
  - {name: Sphere, dim: 10}
surrogates: [gp, forest, ensemble, bnn, random]
recalibrate: [false, true]
seeds: [0, 1, 2]
steps: 90
