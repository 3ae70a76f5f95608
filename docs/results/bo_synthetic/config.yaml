# Written by uqhole, format 1
problems:
- name: Problem15
  dim: 1
- name: HimmelBlau
  dim: 2
- name: MegaDomain04
  dim: 3
- name: Ackley
  dim: 4
- name: Step
  dim: 5
- name: Schwefel20
  dim: 6
- name: Exponential
  dim: 7
- name: Sargan
  dim: 8
- name: Plateau
  dim: 9
- name: Sphere
  dim: 10
surrogates:
- gp
- forest
- ensemble
- bnn
- random
acquisitions:
- ei
recalibrate:
- false
scales:
- 1.0
seeds:
- 0
- 1
- 2
- 3
- 4
steps: 90
initial: 10
pool: 5000
test: 5000
noise: 0.1
folds: 5
refresh: 5
