import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import uqhole
from tests.helpers import REPOSITORY, SMALL, fit, flags, prepare, scored
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.model.plan import PostHocPlan
from uqhole.runs.launch import launch

BOTH = {"temperature_scaling": True, "conformal_coverage": 0.9}


def scores(folder, name):
    return pd.read_csv(folder / "scores.csv").query("set == @name")


def test_the_two_are_fitted_on_disjoint_halves(monkeypatch):
    seen = []
    for name in ("with_temperature", "with_limit"):
        monkeypatch.setattr(PostHoc, name, lambda self, _, rows, *__: seen.append(rows.tolist()) or self)
    PostHocPlan(**BOTH).fit(torch.zeros(2, 21, 2), torch.arange(21), "regression", seed=0)
    assert list(map(len, seen)) == [10, 11] and sorted(seen[0] + seen[1]) == list(range(21))


def test_after_any_method_they_add_their_own_results_and_change_no_other(method):
    settings = {"model": method, "data.val_size": 400}
    folder, metrics = fit(settings, BOTH)
    assert scored(fit(settings)[1]).items() < scored(metrics).items()
    assert metrics["temperature"] < 1  # three epochs leave it underconfident
    assert metrics["test/scaled_nll"] < metrics["test/nll"]
    assert 0.86 < metrics["test/conformal_coverage"] < 0.98  # an easy class gets more than its share
    rows = scores(folder, "test")
    sets = rows["conformal_set"].map(json.loads)
    covered = [label in classes for label, classes in zip(rows["label"], sets, strict=True)]
    assert sum(covered) / len(rows) == pytest.approx(metrics["test/conformal_coverage"])
    assert sets.map(len).mean() == pytest.approx(metrics["test/conformal_size"])
    assert scores(folder, "held_out")["conformal_size"].mean() == pytest.approx(
        metrics["ood/held_out/conformal_size"]
    )


def test_intervals_are_in_the_targets_units_and_the_report_has_the_risk_curve():
    folder, metrics = fit({"data.task": "regression", "data.val_size": 200}, BOTH)
    rows = scores(folder, "test")
    inside = rows["label"].between(rows["lower"], rows["upper"]).mean()
    assert inside == pytest.approx(metrics["test/conformal_coverage"]) == pytest.approx(0.9, abs=0.08)
    assert "Risk and coverage" in uqhole.write_report(folder).read_text()


def test_a_checkpoint_keeps_them_without_its_training_file_and_refits_them_on_request():
    for name in ("birds.csv", "new.csv"):
        shutil.copy(REPOSITORY / "tests/fixtures/format-1/birds.csv", name)
    stored = uqhole.fit(
        REPOSITORY / "tests/fixtures/format-1/table/config.yaml",
        BOTH | {"data.val_size": 0.3, "conformal_coverage": 0.8},
    )
    checkpoint = {"ckpt_path": stored.checkpoint}
    assert scored(launch("test", [checkpoint])[1]) == scored(stored.metrics)
    smaller = launch("test", [checkpoint, {"conformal_coverage": 0.3}])[1]
    assert smaller["test/conformal_size"] < stored.metrics["test/conformal_size"]
    assert "temperature" not in launch("test", [checkpoint, {"temperature_scaling": False}])[1]

    Path("birds.csv").unlink()
    predicted = uqhole.predict(stored.checkpoint, "new.csv").scores.set_index("index")
    tested = stored.scores.query("set == 'test'")
    assert predicted.loc[tested["index"], "upper"].tolist() == pytest.approx(tested["upper"].tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conformal_coverage": 90}, "above 0 and below 1"),
        (BOTH | {"data.val_size": 16}, "8 validation examples are too few"),
        ({"temperature_scaling": True, "data.val_size": 0}, "needs validation data"),
        (BOTH | {"data.test_on_validation": True}, "data that they were fitted to"),
    ],
)
def test_is_refused_before_training(options, message, refusal):
    assert message in refusal("fit", *flags(SMALL, options))
    assert not Path("logs").exists()


def test_predict_fits_them_on_the_users_own_source():
    source = {"data.source": "tests.plugins.Blobs", "data.source.count": 200, "data.train_size": 60}
    checkpoint = fit(source)[0] / "checkpoints/last.ckpt"
    np.savez("new.npz", x=prepare(source).data.training.train.inputs)
    tested = launch("test", [{"ckpt_path": checkpoint, "temperature_scaling": True}])[1]
    predicted = uqhole.predict(checkpoint, "new.npz", {"temperature_scaling": True})
    assert predicted.metrics["temperature"] == tested["temperature"]
