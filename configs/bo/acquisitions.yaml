# A sweep over ξ, and the other acquisitions, on three problems of synthetic.yaml.
problems:
  - {name: Ackley, dim: 4}
  - {name: Schwefel20, dim: 6}
  - {name: Sphere, dim: 10}
surrogates: [gp]
acquisitions: [ei, {name: ei, xi: 0.1}, {name: ei, xi: 1}, ucb, thompson]
seeds: [0, 1]
steps: 90
