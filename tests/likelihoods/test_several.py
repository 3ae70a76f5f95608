"""Several quantities, and several labels."""

import numpy as np
import pytest
import torch
from scipy.stats import bernoulli, norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import uqhole
from tests.helpers import TINY, fitted, plane, scored
from tests.methods.built_in import QUICK, can, quick
from uqhole.core.description import DataDescription
from uqhole.likelihoods.several import SeveralLabels, SeveralQuantities

NAMES = ["up", "big"]


def two(rows=400, labels=False, seed=0):
    frame = plane(rows, seed=seed)
    noise = np.random.default_rng(seed + 99).normal(size=rows)
    frame = frame.assign(up=frame.pop("target"), big=1000 + 100 * frame["c"] + 5 * noise)
    return frame.assign(up=frame["up"] > 0, big=frame["big"] > 1030) if labels else frame


def test_quantities_have_the_law_of_total_variance_each_in_its_units():
    likelihood = SeveralQuantities.of(
        DataDescription((3,), 2, 9, ([0, 100], [1, 10]), targets=NAMES), 1, "constant"
    )
    likelihood.set_noise(torch.tensor([0.5, 0.2]))
    samples, targets = torch.randn(7, 5, 2), torch.randn(5, 2)
    found = likelihood.scores(samples, targets)
    spread = samples.var(0, correction=0).double()
    torch.testing.assert_close(found["each_epistemic"], spread * torch.tensor([1, 100]))
    torch.testing.assert_close(found["total"], (spread + torch.tensor([0.25, 0.04])).mean(1))
    densities = norm.pdf(targets, samples, [0.5, 0.2]).mean(0) / [1, 10]
    np.testing.assert_allclose(found["each_nll"].detach(), -np.log(densities), rtol=1e-4)


def test_labels_have_the_mutual_information_of_independent_coins():
    likelihood = SeveralLabels.of(DataDescription((3,), 2, 9, targets=NAMES), 1, "constant")
    samples, targets = 2 * torch.randn(7, 5, 2).double(), torch.randint(2, (5, 2))
    found, chances = likelihood.scores(samples, targets), samples.sigmoid().numpy()
    information = (bernoulli.entropy(chances.mean(0)) - bernoulli.entropy(chances).mean(0)) / np.log(2)
    np.testing.assert_allclose(found["epistemic"], information.mean(1))
    np.testing.assert_allclose(
        likelihood.nll(samples, targets), -bernoulli.logpmf(targets, chances).mean(1).sum(1)
    )


def test_one_target_in_a_list_gives_the_same_numbers():
    frame = two().drop(columns="big")
    listed, alone = (fitted(frame, TINY, {"data.target": target}) for target in (["up"], "up"))
    assert scored(listed.metrics) == scored(alone.metrics) and listed.scores.equals(alone.scores)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("name", QUICK)
def test_every_method_learns_both_and_serves_what_it_tested(name, labels):
    options = {"data.target": NAMES, "conformal_coverage": 0.9, "data.val_size": 100, "data.ood_noise": [2]}
    options |= {"trainer.max_epochs": 15, "model.optimizer.lr": 0.01} if can(name).takes_steps else {}
    options |= {"model.length": 0.1} if name == "LangevinEnsemble" else {}
    frame = two(300, labels)
    if not (can(name).regresses and can(name).several_targets):
        with pytest.raises(uqhole.UserError, match="one target"):
            fitted(frame, quick(name), options)
        return
    run = fitted(frame, quick(name), options)
    assert min(run.metrics[f"test/{'accuracy' if labels else 'r2'}_{own}"] for own in NAMES) > 0.6
    assert run.metrics["test/conformal_coverage"] > 0.8
    test = run.scores[run.scores["set"] == "test"]
    found = uqhole.load(run.folder).predict(frame.iloc[test["index"]])
    words = ("prediction", "p") if labels else ("prediction", "epistemic", "lower", "upper")
    assert {*(f"{word}_{own}" for word in words for own in NAMES), "epistemic", "flagged"} <= {*found} & {
        *test
    }
    if name not in ("MCDropout", "MeanFieldVI"):
        np.testing.assert_allclose(found["epistemic"], test["epistemic"], rtol=1e-3, atol=1e-7)


@pytest.mark.draws
@pytest.mark.parametrize("labels", [False, True])
def test_the_report_the_export_deferral_and_selection_follow(labels):
    options = {"model": "GaussianProcess", "data.target": NAMES, "max_error": 0.2, "data.val_size": 100}
    frame = two(400, labels)
    run = fitted(frame, options, {} if labels else {"error_tolerance": 15})
    assert run.metrics["test/automated"] > 0.7 and "<img" in (run.folder / "report.html").read_text()
    model, x = uqhole.load(run.folder), frame[list("abc")]
    exported = torch.export.load(model.export("model.pt2")).module()(torch.tensor(x.to_numpy()))
    np.testing.assert_allclose(
        exported["prediction"], model.predict(x)[["prediction_up", "prediction_big"]], rtol=1e-5
    )
    assert model.sample(x).shape == (100, 400, 2) and not model.monitor(two(100, labels, seed=1)).drifted
    assert len(set(uqhole.select(frame[:50], x, 9, target=NAMES).index) - set(range(50))) == 9


def test_scikit_learn_and_mend_take_them():
    (train, val, test), x = (two(seed=n) for n in range(3)), list("abc")
    regressor = uqhole.Regressor().fit(train[x], train[NAMES])
    assert regressor.score(test[x], test[NAMES]) > 0.95 and regressor.predict(test[x], True)[1].shape == (
        400,
        2,
    )
    ridge = Ridge().fit(train[x], train[NAMES])
    model = uqhole.load(uqhole.mend(ridge, train, NAMES, val=val).save("ridge"))
    found = model.predict(test)
    assert found[["prediction_up", "prediction_big"]].to_numpy().tolist() == ridge.predict(test[x]).tolist()
    assert all(
        0.85 < test[own].between(found[f"lower_{own}"], found[f"upper_{own}"]).mean() < 0.95 for own in NAMES
    )
    assert model.evaluate(test, NAMES)["test/r2"] == pytest.approx(
        r2_score(test[NAMES], ridge.predict(test[x]))
    )

    train, test = two(labels=True), two(labels=True, seed=1)
    assert (
        uqhole.Classifier().fit(train[x], train[NAMES]).predict(test[x]) == test[NAMES]
    ).to_numpy().mean() > 0.9
    forest, network = RandomForestClassifier(9).fit(train[x], train[NAMES]), torch.nn.Linear(3, 2)
    said = (forest.predict(test[x]), network(torch.tensor(test[x].to_numpy()).float()) > 0)
    for trained, own in zip((forest, network), said, strict=True):
        found = uqhole.mend(trained, train[x], train[NAMES], val=(test[x], test[NAMES])).predict(test[x])
        assert found[["prediction_up", "prediction_big"]].to_numpy().tolist() == own.tolist()


def test_a_target_for_each_pixel_is_refused_by_name():
    with pytest.raises(uqhole.UserError, match="each pixel"):
        fitted((np.zeros((40, 4, 4), np.uint8), np.zeros((40, 4, 4), int)))
