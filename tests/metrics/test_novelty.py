import math

import pytest
import torch
from scipy import stats

from uqhole.metrics.flags import threshold_of
from uqhole.metrics.novelty import novelty, surprise, tail_of


def test_the_surprise_is_minus_the_log_of_the_share_above():
    tail, values = tail_of(torch.randn(20_000).exp()), torch.linspace(-1, 2.2, 9)
    assert surprise(values.exp(), tail).numpy() == pytest.approx(-stats.norm.logsf(values), abs=0.15)


def test_a_power_tail_goes_on_beyond_the_held_out_rows():
    tail = tail_of(torch.rand(5000) ** -0.5)  # P(X > x) = x⁻²
    assert float(surprise(torch.tensor([1e4]), tail)) == pytest.approx(2 * math.log(1e4), rel=0.1)


@pytest.mark.parametrize("held_out", [torch.rand(3), torch.rand(500), torch.zeros(50), torch.ones(1)])
def test_rows_keep_their_order_everywhere(held_out):
    found = surprise(torch.logspace(-8, 3, 200), tail_of(held_out))
    assert found.isfinite().all() and (found.diff() > 0).all()


def test_rounding_moves_neither_the_novelty_nor_the_flags_of_tied_rows():
    held_out = torch.tensor([1.0, 2, 3, 4], dtype=torch.float64).repeat(100)
    tail = tail_of(held_out)
    exact, rounded = (surprise(held_out * factor, tail) for factor in (1, 1 + 1e-7))
    torch.testing.assert_close(rounded, exact, rtol=0, atol=1e-5)
    assert not (rounded > threshold_of(exact, torch.zeros(400, dtype=torch.bool))).any()


def test_two_independent_measures_add_up_as_fishers_rule_says():
    held_out, new = ({"epistemic": torch.rand(20_000), "unexplained": torch.rand(20_000)} for _ in range(2))
    found = novelty(new, {name: tail_of(values) for name, values in held_out.items()})
    assert float((2 * found > stats.chi2.isf(0.1, 4)).double().mean()) == pytest.approx(0.1, abs=0.02)
