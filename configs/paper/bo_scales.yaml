# Figure 2 of Foldager et al. (arXiv 2301.05983): every σ is multiplied by c.
# Every fit starts afresh, with the authors' sizes. The forest is not tuned, and the BNN is a proper one.
# 72,500 runs. From the small studies' timings, about a thousand hours of one core; it has not been run.
problems:
  - {name: Ackley, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Adjiman
  - BartelsConn
  - Brent
  - {name: Brown, dim: [2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Cigar, dim: [2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Csendes, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Exponential, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Giunta
  - HimmelBlau
  - Leon
  - MegaDomain01
  - MegaDomain02
  - MegaDomain03
  - MegaDomain04
  - {name: Plateau, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Problem04
  - Problem13
  - Problem15
  - Problem18
  - Quadratic
  - {name: Sargan, dim: [2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Schwefel01, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Schwefel06
  - {name: Schwefel20, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Schwefel22, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Schwefel36
  - {name: Sphere, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: Step, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - {name: SumPowers, dim: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
  - Ursem04
surrogates:
  - {name: gp, init_args: {warm_start: false}}
  - forest
  - {name: ensemble, init_args: {epochs: 1500, epochs_per_point: null}}
  - {name: bnn, init_args: {samples: 100, rate: 0.1, epochs_per_point: null}}
  - random
scales: [0.01, 0.1, 1, 10, 100]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
steps: 90
