import json
from functools import partial
from pathlib import Path

import pytest
import torch

import uqhole
from uqhole.studies.bo.surrogates.choice import SurrogateChoice

SPACE = {"x": uqhole.Real(-2, 2), "y": uqhole.Real(-2, 2)}


@pytest.mark.parametrize("acquisition", ["ei", "thompson"])
def test_the_gaussian_process_finds_a_bowls_bottom(acquisition):
    optimiser = uqhole.Optimiser(SPACE, "GaussianProcess", acquisition, initial=6)
    for _ in range(22):
        point = optimiser.ask()
        optimiser.tell(point, (point["x"] - 1) ** 2 + point["y"] ** 2)
    assert optimiser.best[1] < 0.02


def test_a_method_is_stored_with_its_options_and_its_file_runs_no_foreign_code():
    method = uqhole.LangevinEnsemble(partial(uqhole.MLP, hidden=[8]), members=3, samples=9, length=0.03)
    optimiser = uqhole.Optimiser(SPACE, method, initial=3, path="state.json")
    for value in range(3):
        optimiser.tell(optimiser.ask(), value)
    Path("copy.json").write_text(text := Path("state.json").read_text())
    assert uqhole.Optimiser.load("copy.json").ask() == optimiser.ask() and not method.is_built
    assert json.loads(text)["options"]["surrogate"]["init_args"]["members"] == 3
    Path("copy.json").write_text(text.replace("uqhole.MLP", "shutil.which"))
    with pytest.raises(uqhole.UserError, match="would run that code"):
        uqhole.Optimiser.load("copy.json")


def test_a_draw_is_one_function():
    surrogate, x = SurrogateChoice.of("GaussianProcess").build(), torch.linspace(-1, 1, 6).double()[:, None]
    surrogate.fit(x, (3 * x[:, 0]).sin())
    near = torch.tensor([[5.0], [5.001], [500.0]]).double()
    draws = torch.stack([surrogate.draw(near) for _ in range(60)]).T.corrcoef()
    assert draws[0, 1] > 0.99 and abs(draws[0, 2]) < 0.6
