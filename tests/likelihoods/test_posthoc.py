import numpy as np
import pytest
import torch
from scipy.stats import norm

from uqhole.likelihoods.posthoc import PostHoc, conformal_rank


def overconfident(examples, factor):
    logits = 2 * torch.randn(examples, 5).double()
    return factor * logits[None], torch.multinomial(logits.softmax(-1), 1)[:, 0]


def too_narrow(examples, factor):
    means, stds = torch.randn(examples).double(), torch.rand(examples).double() + 0.5
    return torch.stack([means, stds / factor], dim=-1)[None], torch.normal(means, stds)


def test_the_temperature_undoes_a_known_sharpening():
    assert PostHoc("classification").with_temperature(*overconfident(20_000, 3)).temperature == pytest.approx(
        3, rel=0.03
    )


def test_a_gaussians_temperature_is_the_root_mean_square_of_its_z_scores():
    samples, targets = too_narrow(200, 2)
    z = (targets - samples[0, :, 0]) / samples[0, :, 1]
    found = PostHoc("regression").with_temperature(samples, targets).temperature
    assert found == pytest.approx(z.square().mean().sqrt().item(), rel=1e-4)


def test_scaling_keeps_an_ensembles_prediction_and_stretches_its_spread():
    logits = 3 * torch.randn(4, 200, 5)
    assert torch.equal(
        PostHoc("classification", 7).scaled(logits)["prediction"], logits.softmax(-1).mean(0).argmax(-1)
    )
    samples = torch.rand(4, 20, 2).double() + 0.1
    plain, scaled = (PostHoc("regression", temperature).scaled(samples) for temperature in (None, 3))
    torch.testing.assert_close(scaled["prediction"], plain["prediction"])
    torch.testing.assert_close(scaled["total"], 9 * plain["total"])


@pytest.mark.parametrize(("regression", "draw"), [(False, overconfident), (True, too_narrow)])
def test_coverage_is_the_rank_over_n_plus_one_however_bad_the_model(regression, draw):
    """With 12 examples and a target of 0.8, that is 11/13. A plain quantile would give 10/13."""
    covered = [
        PostHoc("regression" if regression else "classification")
        .with_limit(*draw(12, 5), 0.8)
        .scores(*draw(100, 5))["covered"]
        for _ in range(400)
    ]
    assert torch.stack(covered).double().mean().item() == pytest.approx(11 / 13, abs=0.015)


def test_the_rank_is_exact_where_floats_round_up():
    assert 100 * 0.55 > 55 and conformal_rank(99, 0.55) == 55


def test_a_set_holds_the_classes_that_are_likely_enough():
    logits = torch.tensor([[[0.5, 0.3, 0.2], [0.9, 0.05, 0.05]]]).log()
    scores = PostHoc("classification", limit=-np.log(0.25)).scores(logits, torch.tensor([1, 2]))
    assert scores["conformal_set"].tolist() == [[True, True, False], [True, False, False]]
    assert (scores["conformal_size"].tolist(), scores["covered"].tolist()) == ([2, 1], [True, False])


def test_intervals_approach_the_true_gaussians():
    fitted = PostHoc("regression").with_limit(*too_narrow(20_000, 4), 0.9)
    scores = fitted.scores(torch.tensor([[[10.0, 2 / 4]]]).double(), None)
    assert [scores["lower"].item(), scores["upper"].item()] == pytest.approx(
        norm.interval(0.9, 10, 2), rel=0.01
    )


def test_limits_for_each_class_cover_a_rare_one_that_one_limit_misses():
    labels = (torch.rand(8000) < 0.05).long()
    odds = 1.5 * (torch.randn(8000) + 1.5 * labels) - 1.125 + torch.tensor(0.05).logit()
    logits = torch.stack([torch.zeros(8000), odds], -1)[None]
    shares = []
    for limited in (PostHoc("classification").with_limit, PostHoc("classification").with_limits):
        scores = limited(logits[:, :4000], labels[:4000], 0.9).scores(logits[:, 4000:], labels[4000:])
        assert torch.equal(scores["covered"], scores["conformal_set"][range(4000), labels[4000:]])
        shares.append(scores["covered"][labels[4000:] == 1].double().mean().item())
    assert shares[0] < 0.3 and shares[1] == pytest.approx(0.9, abs=0.07)
    few = PostHoc("classification").with_limits(logits[:, :60], labels[:60], 0.9)
    assert few.scores(logits, None)["conformal_set"][:, 1].all()


@pytest.mark.parametrize("per_class", [False, True])
def test_a_set_always_holds_the_prediction(per_class):
    sure, labels = 9 * torch.eye(3)[None, torch.arange(90) % 3], torch.arange(90) % 3
    posthoc = PostHoc("classification")
    fitted = (posthoc.with_limits if per_class else posthoc.with_limit)(sure, labels, 0.9)
    unsure = torch.tensor([[[0.0, 1, 0], [1, 0, 0]]])
    scores = fitted.scores(unsure, torch.tensor([1, 2]))
    assert scores["conformal_set"].tolist() == [[False, True, False], [True, False, False]]
    assert scores["covered"].tolist() == [True, False]


def skewed(count, shares):
    """Draw labels, and the true logits of a weak signal."""
    labels = torch.multinomial(shares, count, replacement=True)
    signal = torch.randn(count, len(shares)) + torch.nn.functional.one_hot(labels, len(shares))
    return (signal + shares.log())[None], labels


@pytest.mark.parametrize(
    ("shares", "rows"),
    [
        ([0.95, 0.05], 600),
        ([0.6, 0.1] + [0.01] * 30, 300),
        ([0.5, 0.44, 0.03, 0.03], 60),
    ],
)
def test_by_default_each_class_with_enough_rows_is_covered_and_so_is_the_whole(shares, rows):
    torch.manual_seed(0)
    shares, found, in_every_set = torch.tensor(shares), [], False
    logits, labels = skewed(4000, shares)
    for _ in range(100):
        fitted = PostHoc("classification").with_pooled_limits(*skewed(rows, shares), 0.9)
        found.append(fitted.scores(logits, labels)["covered"])
        in_every_set |= np.inf in fitted.limits
    coverage = torch.stack(found).double().mean(0)
    assert coverage.mean() > 0.89 and not in_every_set
    assert coverage[labels == 0].mean() > 0.88  # often more, since a set always holds the prediction
    assert coverage[labels == 1].mean() == pytest.approx(0.92, abs=0.04)
