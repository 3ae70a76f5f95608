"""One-hot, smoothed and mixup labels under a plain Trainer."""

from functools import partial

import pytest
import torch
from lightning.pytorch import Trainer, seed_everything
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.methods.built_in import QUICK

X = torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
Y = X.argmax(1)
ONE_HOT = nn.functional.one_hot(Y)
SMOOTHED = 0.7 * ONE_HOT + 0.1

pytestmark = pytest.mark.filterwarnings("ignore:Each row of the targets")


def fitted(method, y, val=None, epochs=1):
    seed_everything(0)
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, **quiet)
    trainer.fit(method, *(DataLoader(TensorDataset(X, own), 60) for own in (y, val) if own is not None))
    return method.eval()


def test_training_reaches_the_smoothed_probabilities_and_not_their_likeliest_class():
    method = uqhole.DeepEnsemble(members=2, optimizer=partial(torch.optim.Adam, lr=0.01))
    with pytest.warns(uqhole.UserNotice, match="class probabilities"):
        fitted(method, SMOOTHED.double(), epochs=80)
    assert (method(X).softmax(-1) - SMOOTHED).abs().mean() < 0.03


@pytest.mark.parametrize("name", QUICK)
def test_every_method_takes_them_for_classes_and_validates_on_the_likeliest(name):
    options = QUICK[name] | ({"length": 0.02} if name == "LangevinEnsemble" else {})
    method = fitted(getattr(uqhole, name)(**options), SMOOTHED, val=SMOOTHED, epochs=2)
    assert (method.description.kind, method.description.outputs) == ("classification", 3)
    soft = float(method.trainer.callback_metrics["val/nll"])
    (hard,) = method.trainer.validate(method, DataLoader(TensorDataset(X, Y), 60), verbose=False)
    assert soft == pytest.approx(hard["val/nll"])


@pytest.mark.parametrize("given", [{}, {"classes": 3}, {"task": "classification"}])
def test_one_hot_rows_train_as_their_indices_do(given):
    found, expected = (
        fitted(uqhole.DeepEnsemble(members=2, **given), y, Y, 3)(X) for y in (ONE_HOT.bool(), Y)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_a_fit_by_hand_takes_them_too():
    found, expected = (uqhole.GaussianProcess(inducing=20).fit(X, y)(X) for y in (SMOOTHED, Y))
    torch.testing.assert_close(found, expected)


def test_other_matrices_stay_several_targets_and_a_wrong_width_is_refused():
    assert (
        fitted(uqhole.DeepEnsemble(members=2, task="regression"), SMOOTHED).description.kind == "quantities"
    )
    assert fitted(uqhole.DeepEnsemble(members=2), 2 * SMOOTHED).description.kind == "quantities"
    several = fitted(uqhole.DeepEnsemble(members=2), (X > 0).long())
    assert fitted(several, ONE_HOT).description.kind == "labels"
    with pytest.raises(uqhole.UserError, match="not probabilities of 4 classes"):
        fitted(uqhole.DeepEnsemble(members=2, classes=4), SMOOTHED)
