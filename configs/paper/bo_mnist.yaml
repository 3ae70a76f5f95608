# Table 2 of Foldager et al. (arXiv 2301.05983), with trainings on all of MNIST.
# Every fit starts afresh, with the authors' sizes. The forest is not tuned, and the BNN is a proper one.
# 200 runs and 6,250 trainings. From the small studies' timings, some tens of hours of one core;
# it has not been run.
problems:
  - {name: mnist, rows: 6250, images: 50000, validation: 10000}
surrogates:
  - {name: gp, init_args: {warm_start: false}}
  - forest
  - {name: ensemble, init_args: {epochs: 1500, epochs_per_point: null}}
  - {name: bnn, init_args: {samples: 100, rate: 0.1, epochs_per_point: null}}
  - random
recalibrate: [false, true]
folds: 10
refresh: 1
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
steps: 90
