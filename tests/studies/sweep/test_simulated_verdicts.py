"""A short, seeded run of ``python -m benchmarks.verdict``."""

import pandas as pd
import pytest

from benchmarks.verdict.grids import mean_overconfidence, verdicts
from benchmarks.verdict.worlds import CHEATS, HONEST, SIZES, LinearClassifier, LinearRegression, RandomScore
from uqhole.metrics.verdicts.findings import CHECKS


def simulated(kind, rows, count):
    return pd.DataFrame(verdicts(kind, number, rows) for number in range(count))[list(CHECKS)]


@pytest.mark.parametrize("name", HONEST)
def test_exact_bayes_is_not_accused_and_passes_with_enough_rows(name):
    small, large = simulated(HONEST[name], 30, 5), simulated(HONEST[name], 1000, 5)
    assert not (pd.concat([small, large]) == "violated").any(axis=None)
    assert (large[["data", "size", "promise"]] == "holds").sum().min() >= 4


@pytest.mark.parametrize("name", CHEATS)
def test_no_cheat_holds_on_all_six(name):
    found = pd.concat(simulated(CHEATS[name], rows, 3) for rows in (30, 1000))
    assert not (found == "holds").all(axis=1).any()


def test_the_model_that_the_cheats_imitate_holds_on_all_six():
    assert (simulated(LinearClassifier, 1000, 1) == "holds").all(axis=None)


def test_a_fixed_random_score_on_thirty_rows_seldom_decides_ood():
    assert (simulated(RandomScore, 30, 40)["ood"] != "undecided").sum() <= 5


def test_ten_samples_give_the_overconfidence_that_the_chain_rule_does():
    """Four times the data leaves about a quarter of the variance, so 1 − I′/I is about three quarters."""
    assert SIZES[1] == 4 * SIZES[0]
    found = [mean_overconfidence(LinearRegression, number, samples=10) for number in range(12)]
    assert sum(found) / 12 == pytest.approx(0.78, abs=0.08)
