import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import BRISK, built, fit
from uqhole.runs.launch import launch

SLOW = {"trainer.max_epochs": 40, "model.optimizer.lr": 0.02, "model.backbone.hidden": [8]}


@pytest.fixture
def rare():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 1))
    np.savez("rare.npz", x=x, y=(y := 1 * (random.random(1000) < 1 / (1 + np.exp(4 - 2 * x[:, 0])))))
    return {"data.dataset": "rare.npz", "data.train_size": 400, "data.batch_size": 400}, y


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
def test_weights_move_the_decision_and_leave_the_probabilities_true(options, rare):
    data, y = rare
    folder, _ = fit(options, data, {"model.class_weight": "balanced", "conformal_coverage": 0.5})
    found = uqhole.load(folder).predict("rare.npz")
    assert found["p_1"].mean() == pytest.approx(y.mean(), abs=0.025)  # weighted training gives 0.3
    clear = (found["p_1"] - y.mean()).abs() > 0.005
    assert (found["prediction"] == (found["p_1"] > y.mean()))[clear].all()
    assert found["prediction"][y == 1].mean() > 0.6
    assert np.allclose(found["confidence"], np.where(found["prediction"], found["p_1"], found["p_0"]))
    assert all(
        str(own) in inside for own, inside in zip(found["prediction"], found["conformal_set"], strict=True)
    )


def test_a_trained_model_takes_new_weights_and_a_mend_keeps_them(rare):
    folder, plain = fit(SLOW, rare[0])
    stored = BRISK | {"ckpt_path": folder / "checkpoints/last.ckpt"}
    tested = launch("test", [stored, {"model.class_weight": "balanced"}])[1]
    assert tested["test/nll"] == plain["test/nll"]
    assert tested["test/balanced_accuracy"] > plain["test/balanced_accuracy"] + 0.1
    weighted = fit(SLOW, rare[0], {"model.class_weight": "balanced"})[0] / "checkpoints/last.ckpt"
    mended = launch("fit", [BRISK, {"ckpt_path": weighted, "model": "ResidualGP"}])[1]
    assert mended["test/balanced_accuracy"] == pytest.approx(tested["test/balanced_accuracy"], abs=0.03)


def test_under_a_plain_trainer_the_class_with_the_largest_weighted_probability_wins():
    x, y, weights = torch.randn(30, 4), torch.arange(30) % 3, [1.0, 1.1, 1.2]
    method = uqhole.DeepEnsemble(members=1, class_weight=weights)
    Trainer(max_steps=1, barebones=True, accelerator="cpu").fit(method, DataLoader(TensorDataset(x, y), 30))
    logits = method(x)
    assert method.loss(x, y).item() == pytest.approx(torch.nn.functional.cross_entropy(logits[0], y).item())
    wanted = (logits[0].softmax(1) * torch.tensor(weights)).argmax(1)
    assert torch.equal(method.likelihood.scores(logits, y)["prediction"], wanted)
    assert not torch.equal(wanted, logits[0].argmax(1))


@pytest.mark.parametrize("weights", [[1.0, 2.0], [1.0, 0.0, 1.0], "even"])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(uqhole.UserError, match="each of the 3 classes"):
        built(uqhole.DeepEnsemble(class_weight=weights))
