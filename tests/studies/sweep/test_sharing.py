import io
import json
from dataclasses import replace

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uqhole
from uqhole.api import read_sweep
from uqhole.studies.check.trials import run_job, run_jobs
from uqhole.studies.sweep.cells import CellStore, run_cell, run_names
from uqhole.studies.sweep.plan import plan
from uqhole.studies.sweep.sharing import run_together

BASE = {
    "data": {"dataset": "diabetes", "train_size": 60, "batch_size": 32},
    "model": {"members": 3, "backbone": {"init_args": {"hidden": [8]}}},
    "trainer": {"max_epochs": 5, "accelerator": "cpu"},
}
BOTH = {"plain": {"model": "DeepEnsemble"}, "mended": {"model": "ResidualGP", "model.samples": 20}}


def cells_of(overrides=None):
    return plan(read_sweep({"base": BASE, "variants": BOTH, "seeds": [0, 1]}, overrides or {}))


def assert_alike(shared, alone):
    found, expected = (
        {k: v for k, v in json.loads(files["metrics.json"]).items() if "seconds" not in k}
        for files in (shared, alone)
    )
    assert found == {k: pytest.approx(v, 1e-3, 1e-4) if type(v) is float else v for k, v in expected.items()}
    assert shared["config.yaml"] == alone["config.yaml"]
    pd.testing.assert_frame_equal(
        *(pd.read_csv(io.BytesIO(f["scores.csv"])) for f in (shared, alone)), rtol=1e-3
    )


def curves_of(cell, files, folder):
    store = CellStore(folder, runs=run_names([cell]))
    store.put(cell.key, files)
    events = EventAccumulator(str(folder / "tensorboard" / cell.run_name)).Reload()
    return {
        (tag, n, e.step): e.value
        for tag in events.Tags()["scalars"]
        for n, e in enumerate(events.Scalars(tag))
    }


def test_cells_that_train_together_give_the_results_and_curves_that_they_give_alone(tmp_path):
    cells = cells_of({"conformal_coverage": 0.8})
    assert len({cell.training_key for cell in cells} - {None}) == 1
    jobs = [(cell, False, None) for cell in cells]
    for job, shared in zip(jobs, run_together(jobs), strict=True):
        assert_alike(shared, alone := run_cell(job))
        curves = curves_of(job[0], shared, tmp_path / "shared")
        assert ("train/loss", 4, 9) in curves
        assert curves == pytest.approx(curves_of(job[0], alone, tmp_path / "alone"), rel=1e-3, abs=1e-4)


def test_trials_that_train_together_give_what_they_give_alone():
    jobs = [(replace(cell, is_trial=True), False, None) for cell in cells_of()]
    for job, shared in zip(jobs, run_jobs(jobs), strict=True):
        assert_alike(shared, run_job(job))


@pytest.mark.parametrize(
    "option", [{"model.backbone.hidden": [2000, 2000]}, {"model.optimizer": "Adafactor"}]
)
def test_networks_that_would_not_gain_from_a_stack_are_still_trained_once(option):
    keys = [cell.training_key for cell in cells_of(option)]
    assert keys[:2] == keys[2:] and len({*keys} - {None}) == 2


@pytest.mark.parametrize(
    "option",
    [
        {"trainer.gradient_clip_val": 1.0},
        {"trainer.check_val_every_n_epoch": 1},
        {"trainer.precision": "64-true"},
        {"trainer.callbacks": [{"class_path": "lightning.pytorch.callbacks.LearningRateMonitor"}]},
        {"test_best": True},
    ],
)
def test_a_cell_with_options_that_act_on_training_runs_alone(option):
    assert {cell.training_key for cell in cells_of(option)} == {None}


def test_a_variant_that_diverges_fails_alone_has_no_verdict_and_keeps_its_configs():
    variants = {"sound": {}, "wild": {"model.optimizer": "SGD", "model.optimizer.lr": 1e30}}
    result = uqhole.sweep({"base": BASE, "variants": variants, "seeds": [0, 1]}, workers=1)
    assert result.results["status"].tolist() == ["done", "done", "failed", "failed"]
    assert "wild: no result" in str(result)
    assert "Every run failed" in result.diagnosis["variants"]["wild"]["findings"]["ood"]
    with pytest.raises(uqhole.UserError, match="training loss became"):
        uqhole.fit(result.folder / "cells" / result.results["cell"][3] / "config.yaml")
