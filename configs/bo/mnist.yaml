# Table 2: tuning a network on MNIST. The first run also builds the table of 2,500 trainings.
problems: [mnist]
surrogates: [gp, forest, ensemble, bnn, random]
recalibrate: [false, true]
seeds: [0, 1, 2, 3, 4]
steps: 90
