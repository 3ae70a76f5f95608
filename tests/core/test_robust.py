import numpy as np
import pytest
import torch
from scipy import stats

import uqhole
from tests.helpers import plane
from uqhole.core.robust import robust_moments, robust_scores, with_log_tails

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
random = np.random.default_rng(0)


def regressor(frame, **data):
    method = uqhole.GaussianProcess(inducing=100, samples=20)
    return uqhole.Regressor(method, data=data).fit(frame.drop(columns="target"), frame["target"])


def test_scores_of_different_values_are_scipys():
    x = random.lognormal(size=(3, 101))
    expected = (x - np.median(x, 1, keepdims=True)) / stats.median_abs_deviation(x, 1, scale="normal")[
        :, None
    ]
    np.testing.assert_allclose(robust_scores(x), expected, rtol=1e-4)


def test_clean_binary_sparse_and_constant_columns_have_the_usual_moments():
    x = np.stack(
        [random.normal(size=999), random.random(999) < 0.03, random.poisson(0.1, 999), np.ones(999)], 1
    )
    for found, expected in zip(robust_moments(torch.tensor(x)), (np.median, np.mean, np.std), strict=True):
        np.testing.assert_allclose(found, expected(x, 0), atol=1e-12)


@pytest.mark.parametrize("levels", [3, 4, 5, 6, 10])
def test_clean_columns_of_a_few_levels_keep_their_outer_levels(levels):
    x = np.random.default_rng(0).normal(size=(levels, 2000)).repeat(10, 0)
    assert np.isclose(robust_moments(torch.tensor(x))[2], x.std(0)).mean() > 0.97


@pytest.mark.parametrize("levels", [2, 3, 5, 11])
@pytest.mark.parametrize("code", [-99, 99, 9999])
def test_a_code_beside_a_few_levels_leaves_their_moments(levels, code):
    x = np.array([*range(levels), code], float).repeat(10)
    assert robust_moments(torch.tensor(x)[:, None])[2].item() == pytest.approx(np.arange(levels).std())


@pytest.mark.parametrize("levels", [[36, 60], [0, 25, 50, 75, 100], [100, 200, 300]])
def test_a_seldom_code_need_not_be_as_far(levels):
    x = np.array([*levels * 100, 999, 999, 999], float)
    assert robust_moments(torch.tensor(x)[:, None])[2].item() == pytest.approx(np.std(levels))


@pytest.mark.parametrize("share", [0.001, 0.05, 0.7])
def test_a_code_in_any_share_of_the_rows_leaves_the_others_moments(share):
    x = random.normal(size=(1000, 1))
    x[: (count := int(1000 * share))] = -9999
    assert robust_moments(torch.tensor(x))[2].item() == pytest.approx(x[count:].std())


def test_tails_grow_by_the_logarithm():
    found = with_log_tails(torch.tensor([-103.0, -1, 3, 4]), 3)
    assert found.tolist() == pytest.approx([-3 - np.log(101), -1, 3, 3 + np.log(2)])


@pytest.mark.parametrize("as_array", [False, True])
def test_extreme_inputs_wreck_nothing(as_array):
    frame, new = plane(), plane(seed=1)
    frame.loc[::20, "a"], frame.loc[7, "b"] = -9999, 1e12
    x = frame.drop(columns="target")
    fitted = uqhole.Regressor().fit(x.to_numpy() if as_array else x, frame["target"])
    assert fitted.score(new.to_numpy()[:, :3], new["target"]) > 0.95


def test_outliers_do_not_stretch_the_range_and_only_those_that_recur_are_familiar():
    frame = plane()
    frame.loc[::20, "a"], frame.loc[7, "b"] = -9999, 1e6
    rows = [{"a": a, "b": b, "c": 0} for a, b in [(-9999, 0), (-500, 0), (40, 0), (0, 1e6), (0, 1)]]
    reasons = regressor(frame).model_.predict(rows)["reason"]
    assert reasons.str.contains("training had").tolist() == [False, True, True, True, False]
    assert reasons[1].startswith("a is -500; training had -3") and reasons[1].endswith("apart from outliers")


def test_keep_extremes_standardises_plainly():
    frame = plane()
    frame.loc[::20, "a"] = -9999
    data = uqhole.DataModule(frame, keep_extremes=True)
    np.testing.assert_allclose(
        data.train_dataloader().inputs, stats.zscore(data.training.train.inputs), atol=1e-5
    )
