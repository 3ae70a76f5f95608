"""The kernel's length is chosen so that the share of variance left means the same in every fit."""

import torch

from uqhole.posteriors.process import ProcessOptions
from uqhole.posteriors.readout import ProcessSampler


def unexplained(rows, seed):
    random = torch.Generator().manual_seed(seed)
    x = torch.randn(rows + 200, 3, generator=random)
    y = (x[:, 0] + torch.randn(len(x), generator=random) > 0).long()
    posterior = ProcessSampler(ProcessOptions("columns", 2, 100, 4))
    posterior.fit([(x[:rows], y[:rows])])
    return posterior.sampled(x[rows:]).unexplained.mean()


def test_the_logits_variance_falls_with_data_and_varies_little_between_training_sets():
    few, many = (torch.stack([unexplained(rows, seed) for seed in range(8)]) for rows in (100, 400))
    assert many.mean() < 0.7 * few.mean()
    assert many.max() < 4 * many.min()
