"""`flagged` means that a row is not to be relied on, and `reason` says why."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from tests.helpers import BRISK, TINY, fitted, plane, served
from tests.plugins import NoisyInputs

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def rooms(count=300):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "CO2": np.r_[412, 2029, random.uniform(412, 2029, count - 2)].round(1),
            "Light": np.where(np.arange(count) % 7 == 3, np.nan, random.uniform(0, 900, count)),
            "Room": random.choice(["Hall", "Lab"], count),
            "Day": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(count) % 30, "D"),
            "target": np.arange(count) % 2,
        }
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"CO2": 1e6}, "CO2 is 1e6; training had 410 to 2,030"),
        ({"CO2": -1e38}, "CO2 is -1e38; training had 410 to 2,030"),
        ({"CO2": None}, "CO2 is missing; training had no gaps there"),
        ({"Room": "Attic"}, "Room is 'Attic', which training never had"),
        ({"Room": None}, "Room is missing; training had no gaps there"),
        (dict.fromkeys(["CO2", "Light", "Room", "Day"]), "every input is missing"),
    ],
)
def test_the_reason_names_the_input_in_a_loaded_model_and_in_the_command(change, reason):
    run = fitted(rooms(), TINY, {"data.test": rooms(20), "data.val": rooms(20)})
    usual = {"CO2": 800.0, "Light": None, "Room": "Lab", "Day": "2024-03-09"}
    rows = [usual, usual | change, usual]
    for found in (uqhole.load(run.folder).predict(rows), uqhole.predict(run.checkpoint, rows, BRISK).scores):
        assert found["reason"][1] == reason and found["flagged"][1]
        assert found["reason"][0] == found["reason"][2] in ("", "high epistemic uncertainty")


def test_a_late_date_is_ordinary_but_a_late_birth_is_not():
    frame = rooms().assign(Born=lambda rows: rows["Day"])
    model = served(
        frame, TINY, {"data.test": frame[:20], "data.val": frame[:20].assign(CO2=frame["CO2"] + 1)}
    )
    late = model.predict([frame.iloc[0].to_dict() | {name: "2031-01-01"} for name in ("Day", "Born")])
    assert late["reason"][0] in ("", "high epistemic uncertainty")
    assert late["reason"][1] == "Born is 2031-01-01; training had 2024-03-01 to 2024-03-30"


def test_a_category_that_only_the_test_rows_had_is_unknown():
    frame = rooms()
    tested = fitted(frame, TINY).scores["index"][0]
    frame.loc[tested, "Room"] = "cellar"
    run = fitted(frame, TINY)
    assert run.scores["flagged"][0]
    assert (
        uqhole.load(run.folder).predict(frame)["reason"][tested]
        == "Room is 'cellar', which training seldom or never had"
    )


@pytest.mark.parametrize(
    ("shape", "options", "name"),
    [((5,), {}, "input 2"), ((6, 3), {"data.sequences": True}, "sensor 2"), ((1, 5, 5), {}, "a pixel")],
)
def test_arrays_of_every_kind_are_guarded(shape, options, name):
    x = np.random.default_rng(0).normal(size=(200, *shape))
    model, far = served((x, np.arange(200) % 2), TINY, options), x[:4].copy()
    far[..., 2] = 50
    assert model.predict(far)["reason"].str.startswith(f"{name} is 50; training had -").all()


def test_five_in_a_hundred_ordinary_rows_are_flagged_in_all():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.lognormal(size=(8000, 60))).add_prefix("x")
    frame = x.assign(target=x["x0"] > 1)
    options = {"data.train_size": 200, "data.val_size": 2500, "data.keep_extremes": True}
    reasons = served(frame[:4000], TINY, options).predict(x[4000:])["reason"]
    assert (reasons != "").mean() == pytest.approx(0.05, abs=0.012)
    assert reasons.str.contains("training had").mean() > 0.005


class Brittle(NoisyInputs):
    def sample(self, x):
        return super().sample(x) / (x[:, :1] != x[:, 1:2])


def test_a_result_that_is_not_finite_is_flagged_and_spoils_no_other_row():
    run = fitted(plane(), {"model": Brittle, "trainer.max_epochs": 1, "data.standardise": False})
    rows = pd.DataFrame({"a": [0.5, 0.5], "b": [0.5, 0.1], "c": 0.0})
    for found in (uqhole.load(run.folder).predict(rows), uqhole.predict(run.checkpoint, rows, BRISK).scores):
        assert found["reason"][0] == "the result is not finite" and found["flagged"][0]
        assert np.isfinite(found["prediction"][1])


def test_the_exported_program_flags_the_same_rows():
    model, frame = served(rooms().drop(columns="Day")), rooms(60).drop(columns=["Day", "target"])
    frame.loc[0, "CO2"], frame.loc[1, "CO2"], frame.loc[2, "Room"] = 1e6, np.nan, "Attic"
    codes = frame["Room"].map({"Hall": 0, "Lab": 1}).fillna(-1)
    program = torch.export.load(model.export("m.pt2")).module()
    flagged = program(torch.tensor(frame.assign(Room=codes).to_numpy()))["flagged"].tolist()
    assert flagged == model.predict(frame)["flagged"].tolist() and all(flagged[:3]) and not all(flagged)


@pytest.mark.parametrize("method", [uqhole.DeepEnsemble, uqhole.InfiniteNetwork])
def test_a_plain_trainers_model_flags_and_takes_its_noise_from_validation(method):
    frame = plane(3300, noise=1)
    x, y = torch.tensor(frame[["a", "b", "c"]].to_numpy()).float(), torch.tensor(frame["target"].to_numpy())
    # The validation rows are three times as noisy as the training rows.
    y[300:] += 8**0.5 * torch.randn(3000)
    train, val = (DataLoader(TensorDataset(x[rows], y[rows]), 100) for rows in (slice(300), slice(300, 1300)))
    trainer = Trainer(accelerator="cpu", max_epochs=15, logger=False, enable_progress_bar=False)
    trainer.fit(method(), train, val)
    model = uqhole.load(trainer.checkpoint_callback.best_model_path)
    found = model.predict(x[1300:])
    assert found["total"].mean() ** 0.5 == pytest.approx(3, rel=0.1)
    assert found["flagged"].mean() == pytest.approx(0.05, abs=0.02)
    assert model.predict(x[:5] + torch.tensor([0, 0, 30]))["reason"].str.startswith("input 2 is").all()
