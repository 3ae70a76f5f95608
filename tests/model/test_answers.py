"""What a mended model says, against the truth of the world that its rows come from."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression

import uqhole
from uqhole.errors import UserError


def columns(rows, seed=0):
    random = np.random.default_rng(seed)
    return random, pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))


def mended(estimator, x, y, train, val):
    held_out = (x[train : train + val], y[train : train + val]) if val else None
    return uqhole.mend(estimator.fit(x[:train], y[:train]), x[:train], y[:train], val=held_out, inducing=150)


def test_the_noise_follows_a_column_that_the_mean_ignores():
    random, x = columns(2500)
    noise = np.where(x["b"] > 0, 2.0, 0.4)
    y = x["a"] + noise * random.normal(size=len(x))
    found = mended(LinearRegression(), x, y, 1000, 500).predict(x[1500:])
    clear = x["b"][1500:].abs() > 0.7
    assert np.median(abs(np.log(found["aleatoric"] ** 0.5 / noise[1500:]))[clear]) < 0.3
    covered = y[1500:].between(found["lower"], found["upper"]).groupby(x["b"][1500:] > 0).mean()
    assert covered.between(0.82, 0.98).all()


def test_a_prices_limits_are_near_its_true_quantiles_and_never_negative():
    random, x = columns(3000)
    median = 50 * np.exp(0.7 * x["a"])
    y = median * np.exp(0.5 * random.normal(size=len(x)))
    model = mended(GammaRegressor(alpha=0), x, y, 1000, 1000)
    found = model.predict(x[2000:])
    for name, share in (("lower", 0.05), ("upper", 0.95)):
        truth = median[2000:] * np.exp(0.5 * stats.norm.ppf(share))
        assert np.median(abs(found[name] / truth - 1)) < 0.15
    assert (model.predict(x[:50] - 4)["lower"] >= 0).all()


def test_a_target_with_negative_values_keeps_negative_limits():
    random, x = columns(300)
    y = 2 + random.normal(size=len(x))
    assert (y[:200] < 0).any() and (
        mended(LinearRegression(), x, y, 200, 0).predict(x[200:])["lower"] < 0
    ).any()


def test_with_no_evidence_the_models_probabilities_are_kept():
    centres = 0.6 * torch.randn(40, 16)
    labels = torch.arange(400) % 40
    x, head = centres[labels] + torch.randn(400, 16), torch.nn.Linear(16, 40)
    head.load_state_dict({"weight": centres, "bias": -centres.square().sum(1) / 2})
    found = uqhole.mend(head, x[:80], labels[:80]).predict(x[80:])
    gaps = abs(found.filter(regex="^p_").to_numpy() - head(x[80:]).softmax(1).detach().numpy()).max(1)
    assert np.quantile(gaps, 0.8) < 1e-3 and found["epistemic"].min() > 0


def test_validation_rows_mend_an_overconfident_model_and_leave_a_right_one():
    random, x = columns(2000)
    y = random.random(len(x)) < 1 / (1 + np.exp(-2 * x["a"]))
    overfitted = HistGradientBoostingClassifier(max_iter=40, learning_rate=0.5, min_samples_leaf=2)
    ratios = [
        (found := mended(estimator, x, y, 500, 500).evaluate(x[1000:], y[1000:]))["test/nll"]
        / found["test/own_nll"]
        for estimator in (overfitted, LogisticRegression())
    ]
    assert ratios[0] < 0.7 and ratios[1] == pytest.approx(1, abs=0.005)


def test_a_logits_variance_falls_with_data_and_ignores_how_sure_the_model_is():
    random, x = columns(1700)
    y = random.random(len(x)) < 1 / (1 + np.exp(-2 * x["a"]))

    def variance(strength, train):
        return float(mended(LogisticRegression(C=strength), x, y, train, 0).sample(x[1600:]).var(0).mean())

    few, more, most = (variance(100, rows) for rows in (100, 400, 1600))
    assert most < more < few
    assert most < 0.8 * few
    assert more == pytest.approx(variance(0.01, 400))


def test_novelty_finds_new_rows_where_the_model_is_sure_and_names_their_column():
    random, x = columns(1500)
    x["tenure"] = random.uniform(0, 60, len(x))
    y = random.random(len(x)) < 1 / (1 + np.exp(0.08 * x["tenure"] - 1 - 0.5 * x["a"]))
    model, new = mended(LogisticRegression(), x, y, 700, 400), x[1100:].assign(tenure=80.0)
    found = model.evaluate(x[1100:], y[1100:], ood={"long": new})
    assert found["ood/long/auroc_novelty"] > 0.9 > found["ood/long/auroc_max_softmax"]
    rows = model.predict(new)
    assert rows["flagged"].equals(rows["novelty"] > model.threshold)
    assert rows["reason"][rows["flagged"]].str.startswith("tenure is 80; training had 0 to 60").mean() > 0.9


def test_a_new_combination_of_ordinary_values_is_named():
    random, x = columns(700)
    x["b"] = x["a"] + 0.1 * x["b"]
    y = x.sum(axis=1) + 0.1 * random.normal(size=len(x))
    reason = mended(LinearRegression(), x, y, 500, 200).predict({"a": 1.5, "b": -1.5, "c": 0.0})["reason"][0]
    assert reason.startswith("few training rows were like it in") and set(reason.split()[7::2]) == {"a", "b"}


def test_coverage_is_that_of_the_limits_as_they_were_cut_at_zero():
    random, x = columns(600)
    y = (3 + x["a"] + 0.1 * random.normal(size=len(x))).clip(lower=0)
    model = mended(LinearRegression(), x, y, 300, 200)
    far = x[500:].assign(a=np.linspace(-9, -2, 100))
    for truth in (3 + far["a"], (3 + far["a"]).clip(lower=0)):
        found, metrics = model.predict(far), model.evaluate(far, truth)
        covered = truth.between(found["lower"], found["upper"]).mean()
        assert metrics["test/conformal_coverage"] == pytest.approx(covered)
    assert model.evaluate(far, 3 + far["a"])["test/coverage"] <= (far["a"] >= -3).mean()


def test_classes_are_refused_unless_they_are_the_estimators_own():
    _, x = columns(60)
    y = (x["a"] > 0).astype(int)
    own = LogisticRegression().fit(x, y)
    assert uqhole.mend(own, x, y, classes=[0, 1]).classes == [0, 1]
    with pytest.raises(UserError, match="Leave `classes` out"):
        uqhole.mend(own, x, y, classes=["no", "yes"])


def test_round_a_right_model_a_very_skewed_targets_intervals_are_the_true_ones():
    random, x = columns(1500)
    median = 50 * np.exp(x["a"] + 0.5 * x["b"])
    found = mended(
        GammaRegressor(alpha=0), x, median * np.exp(0.15 * random.normal(size=1500)), 500, 400
    ).predict(x[900:])
    ratios = (found["upper"] - found["lower"]) / (2 * np.sinh(0.15 * stats.norm.ppf(0.95)) * median[900:])
    assert ratios.groupby(pd.qcut(median[900:], 5, labels=False)).median().between(0.8, 1.35).all()
