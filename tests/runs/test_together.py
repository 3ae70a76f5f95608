from functools import partial

import numpy as np
import pytest
import torch

import uqhole
from uqhole.data.module import DataModule
from uqhole.runs.fitting import build, train
from uqhole.runs.stacking import SeedStack
from uqhole.runs.together import train_together

OPTIONS = {"accelerator": "cpu", "max_epochs": 4, "max_steps": -1}
SMALL = {"backbone": partial(uqhole.MLP, hidden=[9, 5]), "optimizer": partial(torch.optim.Adam, lr=0.01)}
FALLING = {"scheduler": partial(torch.optim.lr_scheduler.StepLR, step_size=1, gamma=0.5)}
METHODS = {
    "ensemble": partial(uqhole.DeepEnsemble, members=3, **SMALL),
    "one member": partial(uqhole.DeepEnsemble, members=1, **SMALL, **FALLING),
    "bootstrap": partial(uqhole.DeepEnsemble, members=3, bootstrap=True, **SMALL),
    "dropout": partial(uqhole.MCDropout, dropout=0.3, **SMALL),
    "residual": partial(uqhole.ResidualGP, members=3, **SMALL),
}
TARGETS = {
    "classes": lambda x: (x[:, 0] > 0).astype(int) + (x[:, 1] > 1),
    "a quantity": lambda x: x[:, 0] * x[:, 1],
    "quantities": lambda x: x[:, :2] ** 2,
    "labels": lambda x: (x[:, :2] > 0).astype(int),
}


@pytest.fixture
def stacked(monkeypatch):
    """The number of seeds in each stack that is trained."""
    sizes, of = [], SeedStack.of
    monkeypatch.setattr(SeedStack, "of", lambda methods: sizes.append(len(methods)) or of(methods))
    return sizes


def data_of(targets, size=50):
    x = np.random.default_rng(0).normal(size=(120, 4))
    np.savez("data.npz", x=x, y=TARGETS[targets](x))
    return DataModule(dataset="data.npz", train_size=size, batch_size=16)


def assert_as_if_alone(fits):
    """Each is a way to make a method, a way to make its data, and a seed."""
    learners = [(method(), data()) for method, data, _ in fits]
    for learner, (*_, seed) in zip(learners, fits, strict=True):
        build(*learner, seed)
    trainings = train_together(learners, OPTIONS)
    for (method, data), training, (remake, reread, seed) in zip(learners, trainings, fits, strict=True):
        method.finish_training(data.train_dataloader())
        alone = remake()
        alone.loss_curve = {}
        train(alone, reread(), seed, **OPTIONS)
        torch.testing.assert_close(method.state_dict(), alone.state_dict(), atol=1e-4, rtol=1e-3)
        assert method.likelihood.calibration == alone.likelihood.calibration
        assert method.loss_curve == {step: pytest.approx(v, 1e-4) for step, v in alone.loss_curve.items()}
        assert training.steps == max(alone.loss_curve) + 1


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("name", METHODS)
def test_each_seed_of_a_stack_ends_where_it_would_alone(name, targets, stacked):
    assert_as_if_alone([(METHODS[name], partial(data_of, targets), seed) for seed in (0, 3, 4)])
    assert stacked == [3]


@pytest.mark.parametrize(
    ("targets", "option"), [("a quantity", {"noise": "per_input"}), ("classes", {"class_weight": "balanced"})]
)
def test_the_likelihoods_options_hold_in_a_stack(targets, option):
    assert_as_if_alone(
        [(partial(METHODS["ensemble"], **option), partial(data_of, targets), s) for s in (0, 1)]
    )


def test_a_seed_with_other_data_trains_alone(stacked):
    sizes = (50, 40, 50)
    assert_as_if_alone(
        [(METHODS["ensemble"], partial(data_of, "classes", n), s) for s, n in enumerate(sizes)]
    )
    assert stacked == [2]


def with_batch_norm(shape, outputs):
    layers = (
        torch.nn.Linear(*shape, 6),
        torch.nn.BatchNorm1d(6),
        torch.nn.Dropout(),
        torch.nn.Linear(6, outputs),
    )
    return torch.nn.Sequential(*layers)


def test_any_networks_that_two_methods_share_train_once(monkeypatch):
    taken, step = [], uqhole.DeepEnsemble.training_step
    monkeypatch.setattr(uqhole.DeepEnsemble, "training_step", lambda *a: taken.append(a[0]) or step(*a))
    methods = [partial(METHODS[name], backbone=with_batch_norm) for name in ("ensemble", "residual")]
    assert_as_if_alone([(method, partial(data_of, "a quantity"), 1) for method in methods])
    assert len(taken) == 3 * 16  # once together, and once for each alone
