# Written by uqhole, format 1
problems:
- name: Ackley
  dim: 4
- name: Schwefel20
  dim: 6
- name: Sphere
  dim: 10
surrogates:
- gp
- forest
- ensemble
- random
acquisitions:
- ei
recalibrate:
- false
scales:
- 0.01
- 0.1
- 1
- 10
- 100
seeds:
- 0
- 1
steps: 90
initial: 10
pool: 5000
test: 5000
noise: 0.1
folds: 5
refresh: 5
