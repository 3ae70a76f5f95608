import numpy as np
import pytest
import torch
from scipy import stats

from uqhole.metrics.flags import threshold_of
from uqhole.metrics.noise import held_out_noise


@pytest.mark.parametrize("count", [8, 30, 1000])
def test_one_samples_noise_gives_students_interval(count):
    errors = 3 * torch.randn(count).double()
    _, noise = held_out_noise(torch.zeros(1, count), None, errors)
    exact = errors.square().mean().sqrt() * stats.t.ppf(0.975, count) / stats.norm.ppf(0.975)
    assert noise == pytest.approx(float(exact), rel=0.025)


def test_the_samples_own_spread_is_not_counted_twice():
    means = 0.8 * torch.randn(100, 999).double()
    assert held_out_noise(means, None, torch.randn(999))[1] == pytest.approx(0.6, rel=0.2)


def test_a_noise_for_each_input_keeps_its_shape():
    stds = torch.logspace(-1, 1, 3000).double()[None]
    factor, floor = held_out_noise(torch.zeros(1, 3000), stds, 2 * stds[0] * torch.randn(3000))
    assert factor == pytest.approx(2, rel=0.05) and floor < 0.4


@pytest.mark.parametrize(("count", "outside"), [(30, 0), (200, 0), (200, 4)])
def test_a_threshold_from_few_rows_flags_five_in_a_hundred_on_average(count, outside):
    is_outside = torch.arange(count) < outside
    passed = np.mean([1 - threshold_of(torch.rand(count), is_outside) for _ in range(1500)])
    assert outside / count + (1 - outside / count) * passed == pytest.approx(0.05, abs=0.003)
