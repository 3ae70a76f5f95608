import pytest
import torch

from tests import plugins
from tests.helpers import SGD, fit, scored, train, weights
from uqhole.runs.callbacks import span

FEW_EXAMPLES = SGD | {
    "data.train_size": 24,
    "data.batch_size": 10,
    "trainer.max_epochs": 20,
    "trainer.precision": "64-true",
    "model.backbone.hidden": [9, 7],
    "model.optimizer.weight_decay": 0.02,
}


@pytest.fixture
def entered(monkeypatch):
    """The spans that training has entered."""
    spans, enter = set(), span.Span.enter
    monkeypatch.setattr(span.Span, "enter", lambda self: (spans.add(self), enter(self)))
    return spans


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "MCDropout"},
        {"model": "ConflictualEnsemble", "model.members": 8},
        {"model": "SubnetworkEnsemble", "model.mask_steps": 3},
        {"data.distinct": 24, "data.train_size": 70},
        {"model.optimizer.momentum": 0.0},
        {"model.optimizer.nesterov": True},
        {"model.optimizer.dampening": 0.3, "model.optimizer.foreach": False},
        {"model.scheduler": "CosineAnnealingLR", "model.scheduler.T_max": 20},
        {"model.bootstrap": True},
        {"model.backbone.hidden": []},
        {"trainer.gradient_clip_val": 0.5, "trainer.accumulate_grad_batches": 2},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_equals_the_plain_path_in_float64(options, entered, monkeypatch):
    fast = train(FEW_EXAMPLES, options)
    assert len(entered) == 1
    monkeypatch.setattr(span, "OVERHEAD_EPOCHS", float("inf"))
    plain = train(FEW_EXAMPLES, options)
    assert len(entered) == 1
    close = {"atol": 1e-10, "rtol": 0}
    torch.testing.assert_close(fast.method.state_dict(), plain.method.state_dict(), **close)
    states = [run.trainer.optimizers[0].state_dict()["state"] for run in (fast, plain)]
    torch.testing.assert_close(*({k: v for k, v in state.items() if v} for state in states), **close)
    assert fast.latest.metrics == pytest.approx(plain.latest.metrics, abs=1e-9)  # from validation


@pytest.mark.parametrize(
    "options",
    [
        {"model.optimizer": "Adam"},
        {"data.augment": ["flip"]},
        {"data.train_size": 64},
        {"model": "MeanFieldVI"},
        {"model.backbone": "tests.plugins.PlainMLP"},
        {"trainer.precision": "bf16-mixed"},
        {"trainer.gradient_clip_val": 0.1, "trainer.gradient_clip_algorithm": "value"},
        {"trainer.callbacks": plugins.mishap("raise", epoch=99)},
        {"trainer.max_epochs": 2},
    ],
    ids=lambda options: next(iter(options)),
)
def test_is_not_used_where_it_is_inexact_or_no_gain(options, entered):
    train(FEW_EXAMPLES, options)
    assert not entered


@pytest.mark.parametrize(("change", "spans"), [({}, 2), ({"data.train_size": 16}, 1)])
def test_resumes_in_ordinary_coordinates(change, spans, entered, monkeypatch):
    """With other data the stored momentum lies outside the new span, so the plain path takes over."""
    later = {"ckpt_path": fit(FEW_EXAMPLES)[0] / "checkpoints/last.ckpt", "trainer.max_epochs": 40}
    fast = fit(FEW_EXAMPLES, later, change)[0]
    assert len(entered) == spans
    monkeypatch.setattr(span, "OVERHEAD_EPOCHS", float("inf"))
    torch.testing.assert_close(
        weights(fast), weights(fit(FEW_EXAMPLES, later, change)[0]), atol=1e-10, rtol=0
    )


def test_when_checkpoints_and_validations_fall_changes_no_digit():
    settings = FEW_EXAMPLES | {"trainer.precision": "32-true"}
    often = fit(settings, {"checkpoint_seconds": 0})[1]
    assert scored(often) == scored(fit(settings, {"trainer.limit_val_batches": 0})[1])
