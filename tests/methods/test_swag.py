import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import uqhole
from tests import plugins
from tests.helpers import SGD, built, fit, train, weights

SWAG = SGD | {"model": "SWAG", "model.samples": 2, "model.backbone.hidden": [4]}


def test_draws_have_the_papers_mean_and_covariance():
    model = built(uqhole.SWAG(rank=3, scale=0.5, backbone=plugins.Affine), shape=(1,), outputs=2)
    path = np.random.default_rng(0).normal(size=(6, 4)).cumsum(0)
    for point in path:
        vector_to_parameters(torch.tensor(point).float(), model.network.parameters())
        model.take_snapshot()
    deviations = (path - path.cumsum(0) / np.arange(1, 7)[:, None])[-3:]
    expected = 0.5 * (np.diag(path.var(0)) + deviations.T @ deviations / 2) / 2
    draws = np.stack([parameters_to_vector(model.draw(n).values()) for n in range(4000)])
    np.testing.assert_allclose(draws.mean(0), path.mean(0), atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.07 * expected.max())


def test_the_mean_is_that_of_the_last_epochs_plain_weights():
    model = train(SWAG, {"trainer.max_epochs": 6, "model.start": 0.5}).method
    plain = [
        train(SGD, {"model.members": 1, "model.backbone.hidden": [4], "trainer.max_epochs": epochs}).method
        for epochs in (4, 5, 6)
    ]
    expected = torch.stack([parameters_to_vector(each.parameters()) for each in plain]).mean(0)
    assert model.snapshots == 3
    torch.testing.assert_close(model.mean, expected, atol=1e-5, rtol=0)


def test_the_snapshot_rate_sets_the_spread():
    slow, fast = (train(SWAG, {"model.snapshot_lr": rate}).method.squares.sum() for rate in (1e-4, 1e-2))
    assert (fast / slow).item() == pytest.approx(1e4, rel=0.3)


def test_each_draw_has_its_own_batch_norm_statistics():
    settings = {"model.backbone": "tests.plugins.ConvNet", "model.scale": 100}
    run = train(SGD, {"model": "SWAG", "model.samples": 2}, settings)
    model, inputs = run.method.eval(), run.trainer.train_dataloader.inputs
    for index in range(2):
        drawn = {name: model.draw(index)[f"features.0.{name}"] for name in ("weight", "bias")}
        variance, mean = torch.var_mean(functional_call(model.network.features[0], drawn, inputs), (0, 2, 3))
        state = model.draw(index) | {"features.1.running_mean": mean, "features.1.running_var": variance}
        expected = functional_call(model.network, state, inputs)
        torch.testing.assert_close(model.sample(inputs)[index], expected, atol=1e-3, rtol=1e-4)


def test_refuses_a_single_epoch():
    with pytest.raises(uqhole.UserError, match="each of two epochs"):
        train(SWAG, {"trainer.max_epochs": 1})


def test_a_lengthened_run_returns_to_its_own_rate_until_the_snapshots_begin_again():
    folder, _ = fit(SWAG, {"model.snapshot_lr": 1e-9})
    longer = {"ckpt_path": folder / "checkpoints/last.ckpt", "trainer.max_epochs": 12}
    before, after = weights(folder), weights(fit(longer)[0])
    assert after["snapshots"] == 3 and after["squares"].max() < 1e-10
    assert (after["mean"] - before["mean"]).abs().max() > 0.1


def test_says_so_when_training_stops_before_the_snapshots():
    stop = {"class_path": "lightning.pytorch.callbacks.EarlyStopping"}
    stop["init_args"] = {"monitor": "val/nll", "stopping_threshold": 100}
    with pytest.warns(uqhole.UserNotice, match="before SWAG had two snapshots"):
        metrics = fit(SWAG, {"trainer.max_epochs": 12, "trainer.callbacks": [stop]})[1]
    assert metrics["test/epistemic"] == 0


def test_accumulation_does_not_put_the_snapshots_off():
    settings = {"model": "SWAG", "trainer.max_epochs": 8, "trainer.accumulate_grad_batches": 4}
    assert train(settings).method.snapshots == 2


def test_an_evaluation_draws_once_and_scores_as_if_it_had_not(monkeypatch):
    settings, drawn, draw = SWAG | {"data.eval_batch_size": 50, "data.val_size": 0}, [], uqhole.SWAG.draw
    monkeypatch.setattr(uqhole.SWAG, "draw", lambda self, index: drawn.append(index) or draw(self, index))
    kept = fit(settings)[1]
    assert drawn == [0, 1]
    monkeypatch.setattr("uqhole.methods.swag.KEPT_WEIGHTS", 0)
    assert fit(settings)[1]["test/epistemic"] == kept["test/epistemic"]
