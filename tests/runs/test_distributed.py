"""Two real CPU processes against one."""

import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from tests import warm
from tests.helpers import SGD, SMALL, fit, flags, run_process, scored, stored_metrics, weights
from uqhole.runs.launch import launch

TWO = {"trainer.accelerator": "cpu", "trainer.devices": 2, "trainer.strategy": "ddp"}
# The last batch holds one example, and the test set's size is odd.
UNEVEN = SGD | {"data.train_size": 97, "data.test_size": 201, "data.eval_batch_size": 100}


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def in_two_processes(command, *layers, by_lightning=False):
    """Lightning starts new interpreters, which is slow; otherwise they start as on a cluster."""
    before = set(Path().glob("logs/*"))
    arguments = command, *flags(*layers, TWO)
    output = run_process(*arguments).stdout if by_lightning else warm.in_two_processes(*arguments)
    (folder,) = set(Path().glob("logs/*")) - before
    assert output.count("Results are in") == 1
    return folder


def test_training_and_testing_agree_with_one_process(method):
    settings = UNEVEN | {"model": method, "trainer.max_epochs": 30, "model.optimizer.lr": 0.01}
    settings["trainer.precision"] = "64-true"  # in float32, rounding tips a ReLU now and then
    folder = in_two_processes(
        "fit", SMALL, settings, {"trainer.enable_progress_bar": True}, by_lightning=method == "DeepEnsemble"
    )
    alone, metrics = fit(settings)
    two, tested_alone = (
        stored_metrics(folder),
        launch("test", [{"ckpt_path": folder / "checkpoints/last.ckpt"}])[1],
    )
    rows = [pd.read_csv(place / "scores.csv")[["set", "index", "label"]] for place in (folder, alone)]
    pd.testing.assert_frame_equal(*rows)
    assert two["steps"] == metrics["steps"]
    if method == "MCDropout":  # each process draws its own masks
        for key in ("test/nll", "test/epistemic", "test/accuracy"):
            assert two[key] == pytest.approx(tested_alone[key], rel=0.05)
    else:
        assert scored(two) == pytest.approx(scored(tested_alone), abs=1e-4)
    if method == "DeepEnsemble":
        torch.testing.assert_close(weights(folder), weights(alone), atol=1e-9, rtol=0)
        assert two["train_loss"] == pytest.approx(metrics["train_loss"], rel=1e-6)
    else:
        for key in ("test/nll", "test/epistemic", "test/accuracy", "train_loss"):
            assert two[key] == pytest.approx(metrics[key], rel=0.2)


@pytest.mark.parametrize("method", ["LastLayerLaplace", "SWAG", "Estimator"])
def test_remedies_and_conformal_sets_agree_with_one_process(method):
    settings = {key: value for key, value in UNEVEN.items() if method != "Estimator" or key not in SGD}
    settings |= {"model": method, "trainer.precision": "64-true", "conformal_coverage": 0.9}
    two = stored_metrics(in_two_processes("fit", SMALL, settings))
    assert scored(two) == pytest.approx(scored(fit(settings)[1]), abs=1e-6)


def test_batch_norm_buffers_are_shared_before_testing_and_predict_keeps_every_row():
    settings = UNEVEN | {
        "model.backbone": "tests.plugins.ConvNet",
        "model.backbone.rate": 0,
        "model.members": 2,
    }
    folder = in_two_processes("fit", SMALL, settings)
    checkpoint = {"ckpt_path": str(folder / "checkpoints/last.ckpt"), "trust": "tests.plugins"}
    assert scored(stored_metrics(folder)) == pytest.approx(scored(launch("test", [checkpoint])[1]), abs=1e-5)
    checkpoint["data.predict"] = "digits"
    folders = in_two_processes("predict", checkpoint), launch("predict", [checkpoint])[0]
    pd.testing.assert_frame_equal(*(pd.read_csv(place / "scores.csv") for place in folders), atol=1e-5)
