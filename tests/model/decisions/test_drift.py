import numpy as np
import pytest
import torch
from scipy.stats import fisher_exact, permutation_test, rankdata
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn

import uqhole
from tests.helpers import fitted, plane, served
from uqhole.cli import main
from uqhole.core.profiles import BELOW, Profile
from uqhole.model.decisions.drift import moved_columns, uncertainty_p_value
from uqhole.model.sampler import Calibration


def test_the_tests_are_a_permutation_test_and_fishers():
    random = np.random.default_rng(0)
    batch, reference = random.normal(0.3, size=50), random.normal(size=300)
    ranks = (rankdata(np.r_[batch, reference]) / 351) ** 5
    exact = permutation_test(
        (ranks[:50], ranks[50:]), lambda a, _, axis: a.sum(axis), alternative="greater", rng=0
    )
    assert uncertainty_p_value(batch, reference) == pytest.approx(exact.pvalue, rel=0.25)
    found = moved_columns(Profile([3], [BELOW], [0.0], [100], 200), np.array([38]), 50, Calibration())
    assert found == (pytest.approx(2 * fisher_exact([[38, 12], [100, 100]], "greater").pvalue), [3])


@pytest.mark.parametrize(("size", "held_out"), [(50, 300), (5000, 100)])
def test_false_alarms_are_rare_for_small_and_large_batches(size, held_out):
    random = np.random.default_rng(0)
    assert (
        np.mean(
            [uncertainty_p_value(random.random(size), random.random(held_out)) < 0.03 for _ in range(1500)]
        )
        < 0.04
    )


def test_a_model_and_the_command_say_what_moved_and_what_labels_show(capsys):
    options = {"model": "GaussianProcess", "data.val_size": 300, "conformal_coverage": 0.9}
    run, new = fitted(plane(1000), options), plane(300, seed=1)
    model, inputs = uqhole.load(run.folder), new.drop(columns="target")
    calm, moved = model.monitor(inputs), model.monitor(inputs.assign(b=inputs["b"] + 2))
    assert not calm.drifted and not calm.columns and "cannot be seen without labels" in str(calm)
    assert calm.flagged_share == model.predict(inputs)["flagged"].mean()
    assert moved.drifted and moved.columns == ["b"] and "is no longer guaranteed" in moved.sentence
    assert (
        not model.monitor(new).broken
        and 0.85 < model.monitor(inputs, new["target"]).promises["coverage"] < 0.96
    )
    changed = model.monitor(later := new.assign(target=new["target"] + 1))
    assert not changed.drifted and changed.broken == ["coverage"]
    later.assign(b=later["b"] + 2).to_csv("later.csv", index=False)
    assert main(["predict", "--ckpt_path", str(run.checkpoint), "--data.predict", "later.csv"]) == 0
    assert " ".join(capsys.readouterr().out.split()).count(str(model.monitor("later.csv"))) == 1


def draw(random, count, width=3):
    x = random.normal(size=(count, width))
    return x, (x[:, 0] + random.normal(size=count) > 2).astype(int)


def test_a_wide_table_has_all_its_columns_watched():
    random = np.random.default_rng(0)
    (x, y), new = draw(random, 200, 600), draw(random, 200, 600)[0]
    model = uqhole.mend(LogisticRegression().fit(x, y), x, y, inducing=20)
    assert not model.monitor(new).columns
    new[:, 550] = 0
    assert len(model.monitor(new).columns) == 1


def test_a_new_category_in_a_twentieth_of_the_rows_is_named():
    rows = plane(1300).assign(depot=np.random.default_rng(0).choice(["north", "south"], 1300))
    model, batch = served(rows[:600], {"model": "GaussianProcess"}), rows[600:].copy()
    assert not model.monitor(batch).drifted
    batch.loc[batch.index[::20], "depot"] = "west"
    assert model.monitor(batch).columns == ["depot"]


def test_false_alarms_stay_rare_after_a_mend_on_oversampled_rows():
    random, alarms = np.random.default_rng(0), []
    for _ in range(4):
        x, y = draw(random, 400)
        x, y = (values.repeat(1 + 11 * y, 0) for values in (x, y))
        model = uqhole.mend(LogisticRegression().fit(x, y), x, y, val=draw(random, 300), inducing=30)
        alarms += [model.monitor(draw(random, 200)[0]).drifted for _ in range(15)]
        assert model.monitor(draw(random, 200)[0] - [1, 0, 0]).columns
    assert np.mean(alarms) <= 0.05


def test_twenty_validation_rows_are_enough_to_see_new_digits():
    x, y = load_digits(return_X_y=True)
    random, alarms, caught = np.random.default_rng(0), [], []
    for _ in range(3):
        train, val, rest = np.split(random.permutation(np.flatnonzero(y < 7)), [500, 520])
        line = LogisticRegression().fit(x[train] / 16, y[train])
        network = nn.Linear(64, 7)  # whose columns are not watched, so that only its uncertainty tells
        network.load_state_dict(
            {"weight": torch.tensor(line.coef_ / 16), "bias": torch.tensor(line.intercept_)}
        )
        model = uqhole.load(
            uqhole.mend(network, x[train], y[train], val=(x[val], y[val])).save("m", overwrite=True),
            trained=network,
        )
        for _ in range(15):
            batch, new = x[random.permutation(rest)[:90]], random.permutation(x[y >= 7])[:30]
            alarms.append(model.monitor(batch).drifted)
            caught.append(model.monitor(np.r_[batch[30:], new]).drifted)
    assert np.mean(alarms) <= 0.05 and np.mean(caught) > 0.9
