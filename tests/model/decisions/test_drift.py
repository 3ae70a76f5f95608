import numpy as np
import pytest
from scipy.stats import fisher_exact, permutation_test, rankdata

import uqhole
from tests.helpers import fitted, plane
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
