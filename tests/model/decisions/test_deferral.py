import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import uqhole
from tests.helpers import fitted, plane
from uqhole import ErrorLimit
from uqhole.core.description import DataDescription
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.model.decisions.deferral import Classes


def test_the_limit_is_seldom_broken_and_most_of_what_could_be_automated_is():
    """A row's chance of error is u³, so rows under t are wrong at the rate t / 4, and 2% allows 43%."""
    random, limits = np.random.default_rng(0), []
    for _ in range(300):
        chance = random.random(3000) ** 3
        limits.append(ErrorLimit.fit(chance, random.random(3000) < chance, np.zeros(3000, bool), 0.02))
    assert np.mean([limit.threshold / 4 > 0.02 for limit in limits]) < 0.1
    assert 0.3 < np.mean([limit.automated for limit in limits]) < 0.43


def test_too_few_rows_promise_nothing():
    def limit(rows):
        return ErrorLimit.fit(np.linspace(0, 0.1, rows), np.zeros(rows, bool), np.zeros(rows, bool), 0.02)

    assert (limit(113).automated, limit(114).automated) == (0, 1)  # 0.98¹¹⁴ is just under 0.1
    assert "too few" in str(limit(100)) and limit(100).defers(np.zeros(1), np.zeros(1, bool)).all()


def test_a_mended_model_defers_flagged_rows_and_keeps_its_limit_when_stored():
    train, val, held, new = (plane(2000, seed=n).assign(target=lambda f: f["target"] > 0) for n in range(4))
    model = uqhole.mend(
        LogisticRegression().fit(train.iloc[:, :3], train["target"]), train[:500], "target", val=val
    )
    assert "defer" not in model.predict(new)
    limit = model.limit_error(0.02, held, "target")
    found = uqhole.load(model.save("stored")).predict(new)
    wrong = (found["prediction"] != new["target"])[~found["defer"]]
    assert wrong.mean() < 0.025 and found["defer"][found["flagged"]].all()
    assert 0.8 < (~found["defer"]).mean() == pytest.approx(limit.automated, abs=0.03)
    assert model.evaluate(new, "target")["test/automated_error"] == wrong.mean()
    assert limit.figure().axes[0].lines[0].get_xdata()[-1] == pytest.approx(0.95, abs=0.02)


def test_a_run_limits_the_error_of_a_quantity(refusal):
    options = {"model": "GaussianProcess", "data.val_size": 600, "max_error": 0.05}
    with pytest.raises(uqhole.UserError, match="needs error_tolerance"):
        fitted(plane(1500), options)
    run = fitted(plane(1500), options, {"error_tolerance": 0.8})
    answered = run.scores[~run.scores["defer"]]
    assert run.metrics["test/automated"] == len(answered) / 300 > 0.8
    assert (
        run.metrics["test/automated_error"]
        == ((answered["label"] - answered["prediction"]).abs() > 0.8).mean()
    )
    new = plane(50, seed=1)
    pd.testing.assert_series_equal(
        uqhole.predict(run.checkpoint, new).scores["defer"], uqhole.load(run.folder).predict(new)["defer"]
    )


def churn(random, count):
    """Draw customers, of whom a tenth leave, with their true chance of an error."""
    labels = (random.random(count) < 0.1).astype(int)
    leaves = expit(2.5 * (random.normal(size=count) + 2.5 * labels) - 3.125 + logit(0.1))
    return np.minimum(leaves, 1 - leaves), Classes(labels, (leaves > 0.5).astype(int), np.array([0.9, 0.1]))


def test_a_limit_within_each_class_is_seldom_broken_where_the_plain_one_always_is():
    random, broken, answered = np.random.default_rng(0), {False: [], True: []}, []
    new_chance, new = churn(random, 100_000)
    for per_class in [False] * 5 + [True] * 100:
        chance, held = churn(random, 3000)
        wrong = held.labels != held.predictions
        limit = ErrorLimit.fit(chance, wrong, np.zeros(3000, bool), 0.1, None, held, per_class)
        kept = ~limit.defers(new_chance, np.zeros(100_000, bool), new.predictions)
        errors = pd.Series(new.labels != new.predictions)[kept].groupby(new.labels[kept]).mean()
        broken[per_class].append(errors.max() > 0.1)
        answered.append(kept.mean())
        assert ("in the class '1'" in str(limit)) != per_class
    assert all(broken[False]) and np.mean(broken[True]) < 0.1 and np.mean(answered[5:]) > 0.5


def test_a_model_gives_each_class_its_figure_and_keeps_a_limit_within_each():
    def customers(seed):
        rows = plane(3000, seed=seed)
        is_leaving = rows["target"] + np.random.default_rng(seed + 99).normal(size=3000) > 3
        return rows.assign(target=np.where(is_leaving, "leave", "stay"))

    train, held, new = customers(0)[:500], customers(1), customers(2)
    trained = LogisticRegression().fit(train.iloc[:, :3], train["target"])
    model = uqhole.mend(trained, train, "target", val=customers(3)[:300], inducing=30)
    limit, rows = model.limit_error(0.1, held, "target"), model.predict(held)
    leavers = rows[(held["target"] == "leave") & ~rows["defer"]]
    assert limit.by_class.loc["leave", "error"] == (leavers["prediction"] == "stay").mean() > 0.2
    assert "'leave'" in str(limit) and "'stay'" not in str(limit)
    assert model.limit_error(0.1, held, "target", per_class=True).automated > 0.3
    rows = uqhole.load(model.save("stored")).predict(new)
    assert (rows["prediction"] != new["target"])[~rows["defer"]].groupby(new["target"]).mean().max() < 0.12
    assert not model.monitor(new, "target").broken
    assert model.recalibrate(new, "target").error_limit.per_class
    run = fitted(held[:1500], {"model": "GaussianProcess", "data.val_size": 600, "max_error": 0.2})
    assert run.metrics["error_limit"]["classes"] == ["leave", "stay"]


def test_a_tolerance_may_be_a_share_of_the_true_value():
    torch.manual_seed(0)
    prediction = torch.tensor([10.0, -4, 100]).double()
    labels = prediction + 2 * torch.randn(40_000, 3)
    scores = {"prediction": prediction, "total": torch.full([3], 4.0).double()}
    wrong = Gaussian.is_wrong({"label": labels, "error": (labels - prediction).abs()}, ["20%", "50%", 1])
    assert torch.equal(wrong[:, 0], (10 / labels[:, 0] - 1).abs() > 0.2)
    assert Gaussian.risk(scores, ["20%", "50%", 1]).tolist() == pytest.approx(
        wrong.double().mean(0), abs=0.01
    )
    for bad in ("20", "0%", "150%", "a%", True):
        with pytest.raises(uqhole.UserError, match="a share of the true value"):
            ErrorLimit.check(0.1, bad, DataDescription((1,), 1, 10, (0, 1)))


def test_a_run_takes_a_share_as_its_tolerance():
    options = {"model": "GaussianProcess", "data.val_size": 600, "max_error": 0.05, "error_tolerance": "50%"}
    run = fitted(plane(1500), options)
    answered = run.scores[~run.scores["defer"]]
    assert 0.05 < len(answered) / 300 < 0.8 and answered["prediction"].abs().min() > 0.5
    wrong = (answered["prediction"] / answered["label"] - 1).abs() > 0.5
    assert run.metrics["test/automated_error"] == wrong.mean() < 0.08
    assert "off by more than 50%" in str(uqhole.load(run.folder).error_limit)
