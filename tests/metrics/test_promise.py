import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from uqhole.likelihoods import Categorical, Gaussian
from uqhole.metrics import panel
from uqhole.metrics.panel import panel_of
from uqhole.metrics.promise import Means, overconfidence
from uqhole.metrics.scoreboard import SamplePanel

random = np.random.default_rng(0)


def means(samples, regression=False):
    return Means.of(panel_of(samples), (Gaussian if regression else Categorical).promise)


def test_with_many_samples_it_is_the_mean_kl_over_the_mean_mutual_information():
    earlier, later = (random.normal(size=(40, 3)) + 0.5 * random.normal(size=(4000, 40, 3)) for _ in range(2))
    before, after = softmax(earlier, -1), softmax(later, -1)
    expected = (
        rel_entr(after.mean(0), before.mean(0)).sum(-1).mean()
        / rel_entr(before, before.mean(0)).sum(-1).mean()
    )
    assert overconfidence(means(earlier), means(later))[0] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("count", [3, 10])
def test_few_samples_are_corrected_for_and_the_error_is_the_scatter_over_test_sets(count):
    def once():
        earlier, later = random.normal(size=(2, count, 500))
        later = 0.5 * later + 0.6 * random.normal(size=500)
        return overconfidence(*(means(np.stack([v, 0 * v + 1], -1), True) for v in (earlier, later)))

    ratios, errors = np.array([once() for _ in range(100)]).T
    assert ratios.mean() == pytest.approx(0.36, abs=0.015)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.25)


def test_a_probability_of_zero_and_no_uncertainty_give_finite_figures():
    sure = torch.eye(2)[[0, 0, 1]].expand(4, 3, 2).log()
    assert overconfidence(means(sure), means(sure))[0] == 0
    assert 1e6 < overconfidence(means(sure), means(sure.flip(-1)))[0] < np.inf


def test_the_panel_is_bounded_and_the_same_however_the_set_streams_past(monkeypatch):
    monkeypatch.setattr(panel, "MOST_ROWS", 50)
    samples, kept, most = torch.randn(2, 1000, 3), SamplePanel(), 0
    for rows in torch.randperm(1000).split(16):
        kept.update(samples[:, rows], rows)
        most = max(most, len(kept.table()["row"]))
    torch.testing.assert_close(kept.gathered(), panel_of(samples))
    assert most <= 75 and kept.gathered()["row"].diff().max() < 50


def test_stored_means_stay_small_with_many_rows_or_classes():
    assert means(torch.randn(2, 3000, 200)).mean.nbytes <= 400_000
