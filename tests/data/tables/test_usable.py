import numpy as np
import pandas as pd
import pytest

import uqhole
from tests.helpers import fitted
from uqhole import DataModule, UserNotice

ROWS = np.arange(300)
NOISE = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=300), "target": ROWS < 150})


@pytest.mark.parametrize(
    "column",
    [{"id": ROWS}, {"instant": ROWS + 1}, {"order_id": 7 * ROWS[::-1]}, {"ticket": [f"T{n}" for n in ROWS]}],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_numbers_the_rows_of_a_sorted_file_does_not_train(column):
    NOISE.assign(**column).to_csv("t.csv", index=False)
    with pytest.warns(UserNotice, match=f"The column '{next(iter(column))}' is left out"):
        run = fitted("t.csv", {"model": "Estimator", "model.estimator.n_estimators": 10})
    assert run.metrics["test/accuracy"] < 0.7


def test_a_quantity_stays_if_the_user_says_so_or_nothing_else_is_there():
    assert DataModule(NOISE.assign(year=ROWS), numeric=["year"]).description.shape == (2,)
    assert DataModule(pd.DataFrame({"x": ROWS, "target": np.sin(ROWS)})).description.shape == (1,)


def test_sentences_in_a_categorical_are_text():
    notes = pd.Categorical([f"the pump number {n} has failed again" for n in ROWS])
    assert DataModule(NOISE.assign(note=notes), split="random").preparation.columns.text_names == ["note"]


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "named"])
def test_times_in_the_index_are_dates(form):
    frame = NOISE.set_axis(
        pd.date_range("2025-03-01", periods=300, freq="h", name="at" if form == "named" else None)
    )
    frame.to_csv("t.csv")
    frame.to_parquet("t.parquet")
    data = DataModule(f"t.{form}" if form in ("csv", "parquet") else frame, task="regression")
    assert data.testing["test"].index.tolist() == ROWS[240:].tolist()


def test_a_model_of_a_frame_with_times_in_its_index_serves_such_frames():
    times = pd.date_range("2025-03-01", periods=300, freq="h")
    frame = NOISE.assign(target=np.sin(times.hour / 24 * 2 * np.pi)).set_axis(times)
    found = uqhole.load(fitted(frame, {"model": "GaussianProcess"}).folder).predict(frame[["noise"]])
    assert (found["prediction"] - frame["target"]).abs().max() < 0.2


def test_rare_categories_share_a_level_that_has_no_name_of_theirs():
    towns = np.r_[np.resize(["Oban", "Wick"], 294), ["Ae"] * 4, ["Bo", "Cy"]]
    data = DataModule(NOISE.assign(town=towns), split="random")
    assert data.preparation.columns.spellings == {"town": ["(rare)", "Oban", "Wick"]}
    assert data.scaling.outside(data.sources.training.inputs).tolist() == (ROWS >= 294).tolist()


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ({"day": 45_000 + ROWS % 90}, "If it holds dates"),
        ({"town": ["Oslo"] * 299 + ["Oslo."]}, "as in row 300"),
    ],
)
def test_a_column_that_may_be_meant_otherwise_is_named(column, said):
    with pytest.warns(UserNotice, match=said):
        assert DataModule(NOISE.assign(**column), split="random").digest
