# The default study. It needs no download.
problems:
  - {name: Problem15}
  - {name: HimmelBlau}
  - {name: Ackley, dim: 2}
  - {name: Schwefel22, dim: 4}
surrogates: [gp, forest, ensemble, bnn, random]
seeds: [0, 1]
steps: 20
pool: 2000
test: 2000
