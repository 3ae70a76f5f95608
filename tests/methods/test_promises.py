"""What every built-in method promises a user who sets nothing."""

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import fitted, plane, served
from tests.methods.built_in import QUICK, can, quick

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
REGRESSING = [name for name in QUICK if can(name).regresses]


@pytest.mark.parametrize(
    ("name", "classifies"), [(n, c) for n in QUICK for c in (True, False) if c or n in REGRESSING]
)
def test_far_and_blank_rows_are_flagged_and_few_ordinary_ones(name, classifies):
    frame, new = plane(1500), plane(1500, seed=1).drop(columns="target")
    frame = frame.assign(target=frame["target"] > 0) if classifies else frame
    options = {"trainer.max_epochs": 10, "data.train_size": 200, "data.val_size": 1000}
    model = served(frame, quick(name), options, {"model.length": 0.03} if name == "LangevinEnsemble" else {})
    for distance in (10, 1e6, 1e38):
        assert model.predict(new[:50].assign(a=distance * np.sign(new["a"])))["flagged"].all()
    assert model.predict(new[:5] * np.nan)["flagged"].all()
    assert model.predict(new[:5].assign(b=np.nan))["flagged"].all()
    # One plain regressor is equally sure of every row, so only the ranges flag any.
    share = 0 if name == "Deterministic" and not classifies else 0.05
    assert model.predict(new)["flagged"].mean() == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize("name", REGRESSING)
@pytest.mark.parametrize(("columns", "noise"), [(3, 0.05), (30, 1.0)], ids=["easy", "noisy"])
def test_intervals_cover_what_they_say(name, columns, noise):
    random = np.random.default_rng(0)
    x = random.normal(size=(2600, columns))
    y = x[:, 0] + noise * random.normal(size=len(x))
    options = {"model": name, "data.test": (x[600:], y[600:]), "data.val_size": 200}
    options |= {"trainer.check_val_every_n_epoch": 100}
    options |= {"model.length": 0.1, "model.members": 4} if name == "LangevinEnsemble" else {}
    options |= {"model.mask_steps": 100} if name == "SubnetworkEnsemble" else {}
    assert 0.9 <= fitted((x[:600], y[:600]), options).metrics["test/coverage"] <= 0.99


def fit_on(method, count):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))
    epochs = 8 if method.capabilities.takes_steps else 10
    loader = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), 50)
    Trainer(accelerator="cpu", max_epochs=epochs, barebones=True).fit(method, loader)
    return method.eval()


@pytest.mark.parametrize("name", QUICK)
def test_a_second_fit_is_for_the_data_that_it_is_given(name):
    again, fresh = (getattr(uqhole, name)(**QUICK[name]) for _ in range(2))
    fit_on(fit_on(again, 40), 300)
    fresh.build(again.description, again.seed)
    fit_on(fresh, 300)
    assert again.description.size == 300
    shapes = [{key: v.shape for key, v in method.named_buffers()} for method in (again, fresh)]
    assert shapes[0] == shapes[1]
    x = torch.randn(20, 4)
    if not can(name).takes_steps:  # the others train on from their weights, as Lightning has it
        torch.testing.assert_close(again.sample(x), fresh.sample(x))
    elif name == "ResidualGP":
        torch.testing.assert_close(again.posterior.moments(x), fresh.posterior.moments(x))
