import numpy as np
import pandas as pd
import pytest

import uqhole
from tests.helpers import LINEAR, fitted, plane
from uqhole import DataModule
from uqhole.data.extremes import WildInputs, wild_targets
from uqhole.data.readers import limits

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def with_cell(frame, row, column, value):
    frame = frame.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(("column", "value"), [("a", -9999), ("b", 1e12), ("target", 1e6)])
def test_one_wild_cell_wrecks_nothing_in_whichever_split_it_falls(column, value, as_array):
    data = DataModule(plane())
    for part in (data.training.train, data.training.val, data.testing["test"]):
        frame = with_cell(plane(), int(part.index[0]), column, value)
        run = fitted((frame.to_numpy()[:, :3], frame["target"].to_numpy()) if as_array else frame, LINEAR)
        assert "far from all others" in run.metrics["notices"][0]
        assert all("gaps are filled" in notice for notice in run.metrics["notices"][1:])
        found = uqhole.load(run.folder).predict(plane(seed=1).drop(columns="target"))
        assert (found["prediction"] - plane(seed=1)["target"]).std() < 0.4 and run.metrics["test/r2"] > 0.9


def test_a_wild_value_that_trained_is_still_flagged_when_it_is_served():
    model = uqhole.load(
        fitted(with_cell(plane(), 5, "a", -9999), LINEAR, {"data.test": plane(20, seed=1)}).folder
    )
    assert model.predict({"a": -9999, "b": 0, "c": 0})["reason"][0].startswith("a is -9,999; training had -3")


def test_one_cell_is_found_in_an_array_that_is_only_sampled(monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 3000)
    frame = with_cell(plane(5000), 1234, "a", -9999)
    data = DataModule((frame.to_numpy()[:, :3], frame["target"].to_numpy()))
    assert max(batch.x.abs().max() for batch in data.train_dataloader()) < 8


def test_a_stand_in_is_a_gap_in_training_and_in_serving_and_its_targets_do_not_train():
    frame = plane(600).assign(wide=lambda frame: 700 + 150 * frame.c).drop(columns="c")
    frame.loc[::6, ["b", "wide"]], frame.loc[1::6, "target"] = -200, -200
    run = fitted(frame, LINEAR)
    assert sum(run.metrics[f"{part}_size"] for part in ("train", "val", "test")) == 500
    assert ["-200" in notice for notice in run.metrics["notices"]] == [
        True,
        True,
        False,
    ]  # Ridge takes no gaps
    rows = pd.DataFrame({"a": 1, "b": [-200, None, 1], "wide": [-200, None, 700]})
    found = uqhole.load(run.folder).predict(rows)
    assert found["prediction"].tolist() == pytest.approx([2, found["prediction"][0], 3], abs=0.3)
    assert not found["reason"].str.contains("training").any()
    assert DataModule(frame, keep_extremes=True).description.size == 432


def test_ordinary_skewed_sparse_and_two_humped_columns_are_left_alone():
    random = np.random.default_rng(0)
    sometimes = random.random(1000) < 0.1
    columns = [
        random.lognormal(size=1000),
        random.poisson(0.01, 1000) * 40,
        np.where(sometimes, 0, random.uniform(1000, 1100, 1000)),
        np.where(sometimes, 500, 0) + random.normal(size=1000),
        np.where(sometimes, -100, random.uniform(0, 900, 1000)),
        random.integers(1, 10, 1000),
    ]
    assert WildInputs.of(np.stack(columns, 1)) == WildInputs()
    assert not any(wild_targets(column, ()).any() for column in columns)


@pytest.mark.parametrize("label", ["Total", "Gesamt", None])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
def test_a_last_row_of_totals_does_not_train(label, style):
    frame = (plane(40) + 5).round(2).assign(shop=["north", "south"] * 20)
    frame.to_csv("clean.csv", index=False, **style)
    frame.loc[40] = [*frame.iloc[:, :4].sum().round(2), label]
    frame.to_csv("t.csv", index=False, **style)
    with pytest.warns(uqhole.UserNotice, match="the last row holds totals"):
        assert DataModule("t.csv").digest == DataModule(frame).digest == DataModule("clean.csv").digest
