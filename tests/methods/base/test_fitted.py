import numpy as np
import pytest
import torch
from lightning.pytorch.cli import LightningCLI

import uqhole
from tests.methods.built_in import QUICK, can

ONE_CALL = [name for name in QUICK if not can(name).takes_steps]


@pytest.mark.parametrize("name", ONE_CALL)
def test_it_is_fitted_by_hand_and_has_no_optimiser(name):
    x = np.random.default_rng(0).normal(size=(60, 2))
    method = getattr(uqhole, name)(**QUICK[name])
    assert not hasattr(method, "optimizer") and hasattr(method, "backbone") == (name == "LangevinEnsemble")
    for count in (2, 3):  # a second fit starts afresh
        y = np.digitize(x[:, 0], [-0.5, 0.5][: count - 1])
        samples = method.fit(x, y).sample(torch.tensor(x).float())
        assert (
            samples.shape[1:] == (60, count)
            and (samples.softmax(-1).mean(0).argmax(-1).numpy() == y).mean() > 0.8
        )


@pytest.mark.parametrize("name", ["Estimator", "MCDropout"])
def test_lightnings_own_cli_takes_both_kinds_as_a_method(name, monkeypatch):
    monkeypatch.setattr("sys.argv", ["main.py"])
    flags = [
        "--model",
        f"uqhole.{name}",
        "--trainer.max_epochs=1",
        "--trainer.accelerator=cpu",
        "--data.train_size=40",
    ]
    cli = LightningCLI(uqhole.Method, uqhole.DataModule, subclass_mode_model=True, args=["fit", *flags])
    assert type(cli.model).__name__ == name and cli.model.calibration.threshold > 0
