import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import roc_auc_score

import uqhole
from tests.methods.posteriors import wave
from uqhole.posteriors.points import RowSample
from uqhole.posteriors.process import ProcessOptions, ProcessPosterior


def surface(count, seed=0):
    random = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 3, generator=random, dtype=torch.float64) * torch.tensor([1, 20, 1])
    return x, (2 * x[:, 0]).sin() + x[:, 1] / 40 + 0.1 * torch.randn(count, generator=random)


def fitted(x, y, classes=None, samples=10, inducing=2000, **options):
    posterior = ProcessPosterior(ProcessOptions("columns", classes, inducing, samples, **options))
    return posterior, posterior.fit(list(zip(x.split(16), y.split(16), strict=True)))


def scikit_learns(posterior, x, y):
    """With the same length, column weights and noise."""
    kernel = Matern(1 / posterior["scales"].numpy(), "fixed", nu=1.5)
    return GaussianProcessRegressor(kernel, alpha=float(posterior["noise"])).fit(x, y - posterior["offset"])


@pytest.mark.parametrize("classes", [None, 3])
def test_with_the_rows_as_points_it_is_scikit_learns_posterior(classes):
    (x, y), new = surface(80), 2 * surface(30, seed=1)[0]
    y = torch.bucketize(y, torch.tensor([-0.5, 0.5]).double()) if classes else y
    posterior, _ = fitted(x, y, classes, keep_rows=True)
    numbers = torch.eye(3)[y].double() - 1 / 3 if classes else y[:, None]
    mean, std = scikit_learns(posterior, x, numbers).predict(new, return_std=True)
    found = posterior(new)[0]
    np.testing.assert_allclose(found.mean - posterior["offset"], mean.reshape(30, -1), atol=1e-4)
    np.testing.assert_allclose(
        found.variance / posterior["amplitude"], std.reshape(30, -1)[:, 0] ** 2, atol=1e-5
    )


def test_leaving_one_out_is_refitting_without_it():
    x, y = surface(40)
    posterior, left_out = fitted(x, y, keep_rows=True)
    for row, mean, variance in zip(left_out.rows, *left_out.moments, strict=True):
        others = torch.arange(40) != row
        theirs, std = scikit_learns(posterior, x[others], y[others]).predict(x[row, None], return_std=True)
        assert float(mean - posterior["offset"]) == pytest.approx(theirs[0], abs=1e-3)
        assert float(variance / posterior["amplitude"]) == pytest.approx(std[0] ** 2, rel=1e-2)


def test_with_means_of_three_it_is_the_nystrom_posterior_left_out_too():
    x, y = surface(90)
    posterior, left_out = fitted(x, y)
    kernel, points, noise = Matern(nu=1.5), posterior["points"].numpy(), float(posterior["noise"])
    assert len(points) == 60
    for row, mean, variance in list(zip(left_out.rows, *left_out.moments, strict=True))[:10]:
        others = torch.arange(90) != row
        own, rest = (kernel(posterior.embedded(part).numpy(), points) for part in (x[row, None], x[others]))
        inner = np.linalg.inv(kernel(points) + rest.T @ rest / noise)
        theirs = own @ inner @ rest.T @ (y[others] - posterior["offset"]).numpy() / noise
        assert float(mean - posterior["offset"]) == pytest.approx(theirs[0], abs=1e-3)
        left = 1 - own @ (np.linalg.inv(kernel(points)) - inner) @ own.T
        assert float(variance / posterior["amplitude"]) == pytest.approx(left.item(), rel=0.01)


def test_the_samples_have_the_posteriors_covariance():
    x, y = surface(60)
    new = torch.cat([surface(6, seed=1)[0], 30 * surface(3, seed=2)[0]])
    new = torch.cat([new, new + torch.tensor([0.2, 3, 0.2])])
    posterior, _ = fitted(x, y, samples=6000, keep_rows=True)
    covariance = scikit_learns(posterior, x, y).predict(new, return_cov=True)[1]
    theirs = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert theirs.diagonal(9).max() > 0.5 and abs(theirs[6, 7]) < 0.01
    np.testing.assert_allclose(posterior(new)[1][..., 0].T.corrcoef(), theirs, atol=0.15)


def test_columns_that_the_target_ignores_count_for_less():
    x, y = surface(300)
    weights = fitted(x, y)[0]["scales"] * x.std(0)
    assert weights[0] > 2 * weights[1] > 4 * weights[2]


def test_every_row_counts_beyond_the_points():
    (x, y), (new, truth) = surface(3000), surface(300, seed=1)
    errors = [
        (fitted(x[:n], y[:n], inducing=40)[0](new)[0].mean[:, 0] - truth).square().mean() for n in (60, 3000)
    ]
    assert errors[1] < min(0.7 * errors[0], 0.02)


def test_the_sample_of_rows_is_the_same_in_any_batches_and_has_a_rare_class():
    x, y = torch.arange(5000.0)[:, None], (torch.arange(5000) % 1000 == 7).long()
    small, whole = (RowSample.draw(zip(x.split(n), y.split(n), strict=True), 100, 12, 0) for n in (37, 5000))
    assert small.rows.tolist() == whole.rows.tolist() == small.x[:, 0].tolist() and small.y.sum() == 5


@pytest.mark.parametrize("copies", [1, 5])
def test_no_point_is_a_row_even_where_rows_repeat_or_lie_evenly(copies):
    x = torch.cartesian_prod(torch.arange(8.0), torch.arange(8.0)).repeat(copies, 1)
    posterior, _ = fitted(x, x.sum(1).sin())
    rows = posterior["points"] / posterior["scales"] + posterior["centre"]
    assert torch.cdist(rows, x.double()).min() > 1e-4


def test_it_is_accurate_and_finds_new_digits():
    x, y = load_digits(return_X_y=True)
    old = y < 7
    classifier = uqhole.Classifier().fit(x[old][::2], y[old][::2])
    assert isinstance(classifier.model_.method, uqhole.GaussianProcess)
    assert classifier.score(x[old][1::2], y[old][1::2]) > 0.97
    epistemic = classifier.model_.predict(x)["epistemic"].to_numpy()
    scores = np.r_[epistemic[old][1::2], epistemic[~old]]
    assert roc_auc_score(np.arange(len(scores)) >= old.sum() // 2, scores) > 0.93


@pytest.mark.parametrize("name", ["GaussianProcess", "InfiniteNetwork", "ResidualGP"])
def test_thompson_sampling_picks_many_points(name):
    x, y, _ = wave(12)
    model = uqhole.Regressor(getattr(uqhole, name)(samples=100), max_epochs=30, val_size=0)
    with pytest.warns(uqhole.UserNotice, match="no validation"):
        model.fit(x.numpy(), y.numpy())
    draws = model.model_.sample(np.random.default_rng(0).uniform(-4, 4, (200, x.shape[1])))[..., 0]
    assert len(draws.argmax(1).unique()) > 8 and draws.T.corrcoef().abs().median() < 0.6


@pytest.mark.parametrize("visits", [4, 30])
def test_no_point_spells_out_one_persons_categories(visits):
    random = torch.Generator().manual_seed(0)
    people = torch.randint(6, (40, 8), generator=random)
    changing = torch.randn(40 * visits, 1, generator=random) / 10
    x = torch.cat([torch.eye(6)[people].flatten(1).repeat_interleave(visits, 0), changing], 1).double()
    posterior, _ = fitted(x, x[:, 0] + x[:, -1])
    points = (posterior["points"] / posterior["scales"] + posterior["centre"])[:, :-1].view(-1, 8, 6)
    assert (points.amax(2).amin(1) > 0.9).sum() == 0
    assert (points.argmax(2)[:, None] == people).all(2).any(1).double().mean() < 0.25
