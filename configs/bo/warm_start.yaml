# The warm starts against fresh fits, the ensemble's under the authors' settings.
problems:
  - {name: Ackley, dim: 4}
  - {name: Schwefel20, dim: 6}
  - {name: Sargan, dim: 8}
  - {name: Sphere, dim: 10}
surrogates:
  - gp
  - {name: fresh gp, class_path: gp, init_args: {warm_start: false}}
  - ensemble
  - {name: fresh ensemble, class_path: ensemble, init_args: {epochs: 1500, epochs_per_point: null}}
  - random
seeds: [0]
steps: 90
