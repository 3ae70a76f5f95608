# Every σ multiplied by c, on three problems of synthetic.yaml.
problems:
  - {name: Ackley, dim: 4}
  - {name: Schwefel20, dim: 6}
  - {name: Sphere, dim: 10}
surrogates: [gp, forest, ensemble, random]
scales: [0.01, 0.1, 1, 10, 100]
seeds: [0, 1]
steps: 90
