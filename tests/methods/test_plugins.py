"""What a plugin may bring: hooks, a likelihood, closed forms, scores and a pass after the fit."""

import math
import pickle

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.core import hooks
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import fit, scored

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
NOTIFYING = [
    *(name for name in vars(hooks.ModelHooks) if name.startswith("on_") and "model" not in name),
    *("setup", "teardown", "on_save_checkpoint", "on_load_checkpoint", "validation_step", "test_step"),
]


def silenced(method):
    """Make a subclass whose every hook does nothing, and calls no ``super``."""
    return type(f"Silent{method.__name__}", (method,), dict.fromkeys(NOTIFYING, lambda *_, **__: None))


SilentMCDropout, SilentSWAG, SilentGaussianProcess = map(
    silenced, (uqhole.MCDropout, uqhole.SWAG, uqhole.GaussianProcess)
)
for _class in (SilentMCDropout, SilentSWAG, SilentGaussianProcess):
    _class.__module__ = __name__


@pytest.mark.parametrize("name", ["MCDropout", "SWAG", "GaussianProcess"])
def test_empty_hooks_change_no_result(name):
    options = {"trainer.max_epochs": 4, "trainer.gradient_clip_val": 0.1, "conformal_coverage": 0.9}
    (folder, plain), (other, hooked) = (
        fit(options, {"model": own}) for own in (name, f"{__name__}.Silent{name}")
    )
    assert scored(hooked) == scored(plain) and hooked["train_loss"] == plain["train_loss"]
    x = uqhole.DataModule().testing["test"].inputs[:3]
    assert uqhole.load(other).predict(x).equals(uqhole.load(folder).predict(x))


class Centroid(uqhole.Deterministic):
    """Scores an input by its distance from the training set's mean."""

    calls = 0

    def create(self):
        super().create()
        self.register_buffer("centre", torch.zeros(0))

    def after_fit(self, training_set):
        assert not (self.training or torch.is_grad_enabled())
        self.calls, self.centre = (
            self.calls + 1,
            torch.cat([x for x, _ in training_set]).flatten(1).mean(0) + 1,
        )

    def scores(self, x):
        return {"far": (x.flatten(1) - self.centre).norm(dim=1)}


def test_a_score_is_a_column_and_a_metric_and_is_served():
    run = uqhole.fit({"model": f"{__name__}.Centroid", "trainer.max_epochs": 3}, out="run")
    rows = run.scores
    assert run.metrics["score"] == "far"
    assert run.metrics["ood/held_out/auroc_far"] == pytest.approx(
        roc_auc_score(rows["set"] != "test", rows["far"])
    )
    assert {"ood/held_out/fpr95_far", "test/aurc_far"} <= set(run.metrics)
    model = uqhole.load("run")
    x = uqhole.DataModule().testing["test"].inputs
    np.testing.assert_allclose(model.predict(x)["far"], rows.query("set == 'test'")["far"], 1e-5)
    assert "far" in model.predict(x[:0]) and "far" in model.scores(x)


def test_after_fit_runs_once_and_before_a_checkpoint_of_weights_alone():
    loader = DataLoader(TensorDataset(torch.randn(40, 3), torch.arange(40) % 2), 10)
    lightning.Trainer(max_epochs=3, barebones=True).fit(once := Centroid(), loader)
    assert once.calls == 1 and pickle.loads(pickle.dumps(once)).calls == 1
    saver = lightning.pytorch.callbacks.ModelCheckpoint(save_weights_only=True)
    lightning.Trainer(max_epochs=1, logger=False, callbacks=[saver]).fit(Centroid(), loader)
    torch.testing.assert_close(Centroid.load_from_checkpoint(saver.best_model_path).centre, once.centre)


class Scattered(uqhole.MCDropout):
    def scores(self, x):
        return {"scatter": self.sample(x).var(0).sum(1)}


def test_a_random_score_is_served_alike_in_any_batch():
    model = uqhole.load(fit({"model": f"{__name__}.Scattered", "model.samples": 3})[0])
    x = uqhole.DataModule().testing["test"].inputs[:4]
    assert model.predict(x)["scatter"][3] == model.predict(x[3:])["scatter"][0] > 0


def test_one_networks_quantities_are_not_all_flagged():
    run = uqhole.fit(
        {"model": "Deterministic", "data.dataset": "diabetes", "trainer.max_epochs": 200}, out="run"
    )
    assert run.scores["flagged"].mean() < 0.1


class Taken(uqhole.Deterministic):
    def scores(self, x):
        return {"epistemic": x.flatten(1).sum(1)}


def test_a_score_cannot_replace_a_column():
    with pytest.raises(uqhole.UserError, match="cannot call a score 'epistemic'"):
        fit({"model": f"{__name__}.Taken"})


class Laplacian(uqhole.Likelihood):
    """Takes three outputs for a median, its scale's logarithm, and the logarithm of its variance."""

    def nll(self, outputs, targets):
        return ((targets - outputs[..., 0]).abs() / outputs[..., 1].exp() + outputs[..., 1]).mean(1)

    def predictive(self, samples):
        return torch.stack([samples[..., 0], math.sqrt(2) * samples[..., 1].exp()], -1)

    def epistemic(self, samples):
        return samples[0, :, 2].exp()


class Robust(uqhole.Method):
    def create(self):
        self.network, self.likelihood = self.new_network(outputs=3), Laplacian()

    def loss(self, x, y):
        return self.likelihood.nll(self.network(x)[None], y)

    def sample(self, x):
        return self.network(x)  # with no axis of samples


def test_a_likelihood_of_ones_own_is_kept_and_its_closed_form_is_reported_in_the_targets_units():
    options = {"model": f"{__name__}.Robust", "data.dataset": "diabetes", "trainer.max_epochs": 20}
    run = uqhole.fit(options | {"conformal_coverage": 0.9}, out="run")
    model, x = uqhole.load("run"), uqhole.DataModule("diabetes").testing["test"].inputs
    outputs, (mean, std) = (
        model.method.network(model.preparation.scaling(x)).detach(),
        model.preparation.targets.scale,
    )
    assert isinstance(model.method.likelihood, Laplacian) and run.metrics["test/conformal_coverage"] > 0.8
    np.testing.assert_allclose(model.predict(x)["prediction"], mean + std * outputs[:, 0], 1e-4)
    np.testing.assert_allclose(model.predict(x)["epistemic"], std**2 * outputs[:, 2].exp(), 1e-4)
