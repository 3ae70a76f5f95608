"""A user's own weights are used as they are."""

import numpy as np
import pandas as pd
import pytest
import torch

import uqhole
from tests.helpers import BRISK, fitted, weights
from uqhole.runs.launch import launch

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


class Line(torch.nn.Linear):
    def __init__(self, shape, outputs):
        super().__init__(shape[0], outputs)


def patients(seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame({"weight": random.normal(80, 9, 400), "age": random.normal(50, 9, 400)})
    return x.assign(ward=random.choice(["acute", "Day"], 400))


@pytest.mark.parametrize("name", ["ResidualGP", "LastLayerLaplace"])
def test_they_see_raw_values_in_the_files_order_and_held_out_rows_give_the_noise(name):
    coefficients = np.array([2.0, -1.0, 30.0, 0.0])
    torch.save({"weight": torch.tensor(coefficients)[None].float(), "bias": torch.ones(1)}, "w.pt")
    exact = [pd.get_dummies(patients(seed)).to_numpy(float) @ coefficients + 1 for seed in range(2)]
    noise = np.random.default_rng(0).normal(size=400)
    train, val = (patients(n).assign(target=exact[n] + size * noise) for n, size in enumerate((0.1, 5)))
    run = fitted(train, {"model": name, "model.backbone": Line, "weights": "w.pt", "data.val": val})
    found = uqhole.load(run.folder).predict(patients(1))
    assert run.metrics["steps"] == 0 and found["prediction"].tolist() == pytest.approx(exact[1], abs=0.05)
    assert found["total"].mean() ** 0.5 == pytest.approx(5, rel=0.1)
    again = launch("test", [BRISK, {"ckpt_path": run.checkpoint}])[1]
    assert again["test/nll"] == run.metrics["test/nll"]


@pytest.mark.parametrize("name", ["LastLayerLaplace", "SubnetworkEnsemble"])
def test_fit_puts_a_posterior_round_them_and_trains_nothing(name):
    own = uqhole.MLP(shape=(1, 8, 8), outputs=8, hidden=[16]).state_dict()
    torch.save(own, "w.pt")
    run = fitted("digits", {"model": name, "model.backbone.hidden": [16], "weights": "w.pt"})
    assert run.metrics["steps"] == 0 and run.metrics["test/epistemic"] > 0
    assert all(torch.equal(weights(run.folder)[f"network.{key}"], values) for key, values in own.items())
