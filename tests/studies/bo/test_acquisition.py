import math

import pytest
import torch
from botorch.acquisition.analytic import _log_ei_helper
from scipy.stats import norm

from uqhole import Predictive
from uqhole.studies.bo.acquisition import Acquisition, log_expected_improvement


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(("mean", "std", "xi"), [(0, 1, 0), (2, 0.5, 0), (-1, 0.3, 0.2), (1, 3, 1)])
def test_expected_improvement_is_its_integral(mean, std, xi):
    integral = norm(mean, std).expect(lambda y: 0.4 - xi - y, ub=0.4 - xi)
    assert log_expected_improvement(tensor(mean), tensor(std), 0.4, xi).exp().item() == pytest.approx(
        integral
    )


def test_tiny_spreads_still_rank_as_in_botorch():
    means = torch.logspace(-3, 3, 200, dtype=torch.float64)
    found = log_expected_improvement(means, torch.full_like(means, 1e-3), 0)
    assert (found.diff() < 0).all()
    torch.testing.assert_close(found, _log_ei_helper(-means / 1e-3) + math.log(1e-3))


def test_no_spread_expects_no_improvement():
    assert log_expected_improvement(tensor(-1, 0, 1), tensor(0, 0, 0), 0).exp().tolist() == [0, 0, 0]


def test_ucb_and_thompson_minimise_and_ignore_the_noise():
    predictive = Predictive(tensor(1, 2), tensor(0.5, 3), 10.0)
    assert Acquisition.of({"name": "ucb", "beta": 4}).worth(predictive, 0, None).tolist() == [0, 4]
    assert Acquisition.of("thompson").worth(predictive, 0, lambda: tensor(5, -5)).argmax() == 1
