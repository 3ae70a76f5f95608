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
- bnn
- random
acquisitions:
- ei
recalibrate:
- false
- true
scales:
- 1.0
seeds:
- 0
- 1
- 2
steps: 90
initial: 10
pool: 5000
test: 5000
noise: 0.1
folds: 5
refresh: 5
