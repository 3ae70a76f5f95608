from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import SMALL, TINY, fit, fitted, flags, plane, scored, stored_metrics
from tests.methods.built_in import QUICK, quick
from tests.methods.posteriors import described, wave
from uqhole import MLP, ResidualGP
from uqhole.cli import main

MEND = {"model": "ResidualGP"}
LONGER = {"trainer.max_epochs": 20, "model.optimizer.lr": 0.01}


def with_posterior(x, y, **options):
    method = ResidualGP(members=2, **options)
    method.build(described(x, y))
    method.fit_posterior(list(zip(x.split(16), y.split(16), strict=True)))
    return method


def variance(method, x):
    return method.sample(x)[..., 0].var(0, correction=0).detach()


def test_with_the_rows_as_points_the_variance_is_scikit_learns():
    x, y, new = wave(30)
    method = with_posterior(x, y, scale=2.0, keep_rows=True)
    kernel = Matern(1 / method.posterior["scales"].numpy(), "fixed", nu=1.5)
    theirs = GaussianProcessRegressor(kernel, alpha=float(method.posterior["noise"])).fit(x.double(), y)
    np.testing.assert_allclose(
        variance(method, new), 4 * theirs.predict(new, return_std=True)[1] ** 2, rtol=1e-3
    )
    torch.testing.assert_close(method.sample(new).mean(0), method.networks(new).mean(0))


def test_every_row_counts_beyond_the_inducing_points():
    x, y, new = wave(400)
    few, sparse, whole = (
        variance(with_posterior(x[:n], y[:n], inducing=m, scale=1.0), new / 2).mean()
        for n, m in ((60, 60), (400, 60), (400, 400))
    )
    assert 0.7 * whole < sparse < min(2 * whole, few / 2)


def test_the_scale_of_a_quantity_follows_the_training_targets():
    x, y, new = wave(60)
    small, large = (with_posterior(x, factor * y).posterior(new)[0].variance.mean() for factor in (1, 3))
    assert large / small == pytest.approx(9, rel=0.01)


def test_no_training_row_is_stored_or_exported():
    frame = plane(90).round(2)
    model = uqhole.load(fitted(frame, MEND, TINY).folder)
    posterior, scaling = model.method.posterior, model.preparation.scaling
    points = (
        posterior["points"] / posterior["scales"] + posterior["centre"]
    ).numpy() * scaling.std + scaling.mean
    assert not set(map(tuple, points.round(2))) & set(map(tuple, frame[["a", "b", "c"]].to_numpy()))
    program = torch.export.load(model.export("model.pt2"))
    tables = [
        values for values in (program.state_dict | program.constants).values() if values.shape[1:] == (3,)
    ]
    (exported,) = (values for values in tables if len(values) > 20)
    assert torch.equal(exported, posterior["points"])


@pytest.mark.parametrize("name", [name for name in QUICK if name != "ResidualGP"])
def test_it_mends_a_finished_run_of_any_method(name):
    folder, before = fit(quick(name), LONGER if "Ensemble" in name and name != "LangevinEnsemble" else {})
    checkpoint = (folder / "checkpoints/last.ckpt").read_bytes()
    assert main(["fit", *flags(MEND, {"ckpt_path": f"{folder}/checkpoints/last.ckpt", "out": "mended"})]) == 0
    after = stored_metrics("mended")
    assert after["method"] == "ResidualGP" and after["parameters"] == before["parameters"]
    assert after["test/accuracy"] == pytest.approx(
        before["test/accuracy"], abs=0.1 * (name in ("MCDropout", "MeanFieldVI"))
    )
    assert after["ood/held_out/gap"] > 0
    assert (folder / "checkpoints/last.ckpt").read_bytes() == checkpoint
    assert main(["test", "--ckpt_path", "mended/checkpoints/last.ckpt", "--out", "again"]) == 0
    assert scored(stored_metrics("again")) == scored(after)
    model = uqhole.load("mended")
    assert model.predict(np.zeros((2, 8, 8), np.uint8))["flagged"].notna().all()


@pytest.mark.parametrize("on", ["inputs", "features"])
def test_mending_an_ensemble_gives_what_training_anew_does(on):
    members = {"model.members": 3}
    folder, plain = fit(members, LONGER)
    mended = fit({"ckpt_path": folder / "checkpoints/last.ckpt"}, MEND, {"model.on": on})[1]
    anew = fit(MEND, members, LONGER, {"model.on": on})[1]
    assert scored(mended) == pytest.approx(scored(anew), abs=2e-3)
    assert anew["test/accuracy"] == pytest.approx(plain["test/accuracy"], abs=0.01)


def test_it_mends_a_users_weights_without_training_them():
    network = MLP(shape=(10,), outputs=1)
    torch.save(network.state_dict(), "mine.pt")
    options = flags(
        SMALL, MEND, {"weights": "mine.pt", "data.dataset": "diabetes", "data.standardise": False}
    )
    assert main(["fit", *options, "--out", "out"]) == 0
    assert stored_metrics("out")["steps"] == 0 and Path("out/checkpoints/last.ckpt").exists()
    Path("mine.pt").unlink()
    x = torch.randn(5, 10) / 20
    found = uqhole.load("out").predict(x.numpy())
    np.testing.assert_allclose(found["prediction"], network(x)[:, 0].detach(), atol=1e-3)
    assert (found["epistemic"] > 0).all()


def test_a_live_model_is_held_as_it_is():
    x, y, new = wave(40)
    quiet = {"accelerator": "cpu", "barebones": True, "max_epochs": 3}
    Trainer(**quiet).fit(trained := uqhole.DeepEnsemble(members=2), DataLoader(TensorDataset(x, 50 + y), 20))
    before = deepcopy(trained.state_dict())
    (trainer := Trainer(**quiet)).fit(
        mend := ResidualGP(mends=trained), DataLoader(TensorDataset(x[9:], 50 + y[9:]), 20)
    )
    assert mend.mended is trained and all(weights.requires_grad for weights in trained.parameters())
    torch.testing.assert_close(trained.state_dict(), before, atol=0, rtol=0)
    found, own = (each.likelihood.scores(each.sample(new), None) for each in (mend, trained))
    torch.testing.assert_close(found["prediction"], own["prediction"], atol=1e-4, rtol=0)
    trainer.save_checkpoint("mend.ckpt")
    torch.testing.assert_close(uqhole.load("mend.ckpt").method.sample(new), mend.sample(new))
    assert variance(mend, new).min() > 0


def test_the_config_of_a_mend_asks_for_the_run_again(refusal):
    folder = fit({"ckpt_path": fit()[0] / "checkpoints/last.ckpt"}, MEND)[0]
    assert "Give that run too" in refusal("fit", "--config", folder / "config.yaml")
