import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import REPOSITORY, fitted, plane, served

KEPT = ["prediction", "epistemic", "novelty", "flagged", "reason"]


def noisy(count, seed, noise=2.0):
    rows = plane(count, seed=seed)
    return rows.assign(target=rows["target"] + np.random.default_rng(seed + 99).normal(0, noise, count))


def mended(train, estimator, **options):
    trained = estimator.fit(train.iloc[:, :3], train["target"])
    return uqhole.mend(trained, train, "target", inducing=30, **options)


def coverage(model, rows):
    found = model.predict(rows)
    return rows["target"].between(found["lower"], found["upper"]).mean()


def test_a_loaded_mend_regains_its_coverage_its_noise_and_its_limit():
    model, new = mended(plane(300), LinearRegression(), val=plane(300, seed=1)), noisy(2000, 4)
    assert model.limit_error(0.1, plane(500, seed=2), "target", tolerance=1).automated > 0.8
    model = uqhole.load(model.save("old"))
    before, alarm = model.predict(new), model.monitor(new, "target")
    assert (
        coverage(model, new) < 0.4 and alarm.broken == ["coverage", "error"] and "recalibrate" in str(alarm)
    )
    with pytest.warns(UserWarning, match="every row is deferred"):
        model = uqhole.load(model.recalibrate(noisy(1000, 3), "target").save("new"))
    after = model.predict(new)
    pd.testing.assert_frame_equal(after[KEPT], before[KEPT])
    assert coverage(model, new) == pytest.approx(0.9, abs=0.03) and not model.monitor(new, "target").broken
    assert after["aleatoric"].mean() == pytest.approx(4, rel=0.2) and after["defer"].all()
    assert (model.error_limit.max_error, model.error_limit.tolerance, model.error_limit.rows) == (
        0.1,
        1,
        1000,
    )


def test_late_labels_and_copies_change_nothing_and_a_refusal_leaves_the_model():
    model, recent = mended(plane(300), LinearRegression(), val=plane(300, seed=1)), noisy(200, 2)
    expected = model.recalibrate(recent, "target").predict(recent)
    pd.concat([noisy(100, 3).assign(target=np.nan), recent, recent[:50]]).to_csv("recent.csv", index=False)
    model.recalibrate(noisy(50, 5, noise=9), "target").recalibrate("recent.csv", "target")
    pd.testing.assert_frame_equal(model.predict(recent), expected)
    refused = {
        "training rows": plane(300),
        "at least 10 different": pd.concat([recent[:5]] * 9),
        "has a label": recent.assign(target=np.nan),
    }
    for message, rows in refused.items():
        with pytest.raises(uqhole.UserError, match=message):
            model.recalibrate(rows, "target")
    with pytest.raises(uqhole.UserError, match="too few"):
        model.recalibrate(recent[:50], "target", conformal_coverage=0.99)
    pd.testing.assert_frame_equal(model.predict(recent), expected)


def test_the_monitor_moves_to_the_recent_rows_and_flags_do_not():
    model = mended(plane(300), LinearRegression(), val=plane(300, seed=1))
    recent, *later = (plane(400, seed=seed).assign(c=lambda f: f["c"] + 2) for seed in range(2, 23))
    before = model.monitor(later[0])
    assert before.drifted and "less familiar" in str(before) and "'c'" in str(before)
    model.recalibrate(recent, "target")
    found = [model.monitor(batch) for batch in later]
    assert sum(each.drifted for each in found) <= 3
    assert found[0].flagged_share == before.flagged_share > 0.15
    assert found[0].expected_share == model.predict(recent)["flagged"].mean()
    assert model.monitor(plane(400, seed=30)).columns == ["c"]


def test_a_run_renews_its_temperature_and_keeps_its_probabilities():
    def classes(rows):
        return rows.assign(target=rows["target"] > 0)

    options = {"model": "MCDropout", "data.val_size": 200, "temperature_scaling": True}
    model = uqhole.load(fitted(classes(plane(600)), options, {"conformal_coverage": 0.95}).folder)
    new, old = classes(noisy(1500, 2, noise=4)), model.sampler.calibration.posthoc.temperature
    before = model.predict(new)
    assert model.evaluate(new)["test/conformal_coverage"] < 0.9
    after = model.recalibrate(classes(noisy(1000, 1, noise=4))).predict(new)
    pd.testing.assert_frame_equal(after[[*KEPT, "p_True"]], before[[*KEPT, "p_True"]])
    assert model.sampler.calibration.posthoc.temperature > 2 * old
    assert model.slices(new)["coverage"].tolist() == pytest.approx([0.95, 0.95], abs=0.04)


def test_the_stricter_rule_stays_and_a_new_class_is_refused():
    def classes(seed, rare):
        rows = plane(300, seed=seed)
        return rows.assign(target=np.where(np.arange(300) < rare, "rare", np.where(rows["a"] > 0, "p", "n")))

    for is_strict in (False, True):
        model = mended(
            classes(0, 20), LogisticRegression(), val=classes(1, 20), conformal_per_class=is_strict
        )
        sets = model.recalibrate(classes(2, 3), "target").predict(classes(3, 0))["conformal_set"]
        assert sets.str.contains("rare").all() == is_strict
    with pytest.raises(uqhole.UserError, match="class that the model was not trained on"):
        model.recalibrate(classes(2, 30).replace("rare", "other"), "target")


def test_a_network_with_no_validation_rows_gains_intervals_from_a_loader():
    def loader(count, noise):
        x = torch.randn(count, 3)
        return DataLoader(TensorDataset(x, x[:, 0] + noise * torch.randn(count)), 64)

    torch.manual_seed(0)
    network = torch.nn.Linear(3, 1)
    network.load_state_dict({"weight": torch.eye(3)[:1], "bias": torch.zeros(1)})
    model, new = uqhole.mend(network, loader(200, 0.1), inducing=30), loader(1000, 1)
    model.recalibrate(loader(600, 1), conformal_coverage=0.8)
    assert model.slices(new)["coverage"].mean() == pytest.approx(0.8, abs=0.05)


def test_several_quantities_are_renewed_each_on_its_own():
    def both(rows, seed):
        return rows.assign(other=plane(len(rows), seed=seed)["target"])

    options = {"model": "GaussianProcess", "data.target": ["target", "other"], "conformal_coverage": 0.9}
    model = served(both(plane(400), 0), options | {"data.val_size": 100})
    found = model.recalibrate(both(noisy(600, 1), 1)).slices(both(noisy(1000, 2), 2)).groupby("target").mean()
    assert found["coverage"].tolist() == pytest.approx([0.9, 0.9], abs=0.05)
    assert found.loc["target", "width"] > 3 * found.loc["other", "width"]


def test_a_model_of_the_first_format_can_be_recalibrated():
    stored = REPOSITORY / "tests/fixtures/format-1"
    model, rows = uqhole.load(stored / "table"), pd.read_csv(stored / "birds.csv")
    numbers = rows.select_dtypes("float").columns
    rows[numbers] *= 1.01  # so that they are no training rows
    found = model.recalibrate(rows, conformal_coverage=0.8).slices(rows)
    assert np.average(found["coverage"], weights=found["rows"]) == pytest.approx(0.8, abs=0.06)


def test_a_trend_is_recalibrated_at_its_level():
    random, days = np.random.default_rng(0), np.arange(1000)
    rows = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1000), "a": random.normal(size=1000)})
    rows["target"] = days / 10 + rows["a"] + random.normal(size=1000) * np.where(days < 600, 0.5, 4)
    model = served(rows[:600], {"model": "GaussianProcess", "conformal_coverage": 0.9})
    before = model.predict(rows[800:])
    assert coverage(model, rows[800:]) < 0.7 and (before["prediction"] > 70).all()
    after = model.recalibrate(rows[600:800]).predict(rows[800:])
    pd.testing.assert_frame_equal(after[KEPT], before[KEPT])
    assert coverage(model, rows[800:]) > 0.85 and after["aleatoric"].mean() == pytest.approx(16, rel=0.3)
    assert not model.monitor(rows[800:]).drifted
