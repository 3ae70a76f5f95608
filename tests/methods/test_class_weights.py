import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import built, fit
from uqhole.nn.likelihoods import Categorical

SLOW = {"trainer.max_epochs": 40, "model.optimizer.lr": 0.02, "model.backbone.hidden": [8]}


@pytest.mark.parametrize(
    "options",
    [
        SLOW,
        SLOW | {"model": "MCDropout", "model.dropout": 0.1},
        SLOW | {"model": "ResidualGP"},
        {"model": "LangevinEnsemble", "model.backbone.hidden": [8]},
        {"model": "InfiniteNetwork"},
        {"model": "Estimator", "model.estimator": "sklearn.linear_model.LogisticRegression"},
    ],
    ids=lambda options: options.get("model", "DeepEnsemble"),
)
def test_balanced_weights_give_even_odds_where_inputs_say_nothing(options):
    np.savez("rare.npz", x=np.random.default_rng(0).normal(size=(400, 1)), y=np.arange(400) % 10 == 0)
    data = {"data.dataset": "rare.npz", "data.train_size": 250, "data.batch_size": 250}
    folder, _ = fit(options, data, {"model.class_weight": "balanced"})
    assert uqhole.load(folder).predict("rare.npz")["p_1"].mean() == pytest.approx(0.5, abs=0.1)


def test_a_plain_trainer_weighs_as_pytorch_does():
    x, y = torch.randn(30, 4), torch.arange(30) % 3
    method = uqhole.DeepEnsemble(members=1, class_weight=[1.0, 2.0, 3.0])
    Trainer(max_steps=1, barebones=True, accelerator="cpu").fit(method, DataLoader(TensorDataset(x, y), 30))
    wanted = torch.nn.functional.cross_entropy(method(x)[0], y, torch.tensor([1.0, 2, 3]), reduction="sum")
    assert method.loss(x, y).item() == pytest.approx(wanted.item() / 30)
    assert Categorical.weights is None


@pytest.mark.parametrize("weights", [[1.0, 2.0], [1.0, 0.0, 1.0], "even"])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(uqhole.UserError, match="each of the 3 classes"):
        built(uqhole.DeepEnsemble(class_weight=weights))
