# Written by uqhole, format 1
problems:
- mnist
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
- 3
- 4
steps: 90
initial: 10
pool: 5000
test: 5000
noise: 0.1
folds: 5
refresh: 5
