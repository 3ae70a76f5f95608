# Written by uqhole, format 1
problems:
- name: Ackley
  dim: 4
- name: Schwefel20
  dim: 6
- name: Sargan
  dim: 8
- name: Sphere
  dim: 10
surrogates:
- gp
- name: fresh gp
  class_path: gp
  init_args:
    warm_start: false
- ensemble
- name: fresh ensemble
  class_path: ensemble
  init_args:
    epochs: 1500
    epochs_per_point: null
- random
acquisitions:
- ei
recalibrate:
- false
scales:
- 1.0
seeds:
- 0
steps: 90
initial: 10
pool: 5000
test: 5000
noise: 0.1
folds: 5
refresh: 5
