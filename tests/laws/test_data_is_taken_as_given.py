"""Law 1: no value is altered, no labelled row is dropped, and sorting a table does not change its columns."""

import numpy as np
import pandas as pd
import pytest

import uqhole
from tests.laws.tables import NUMBERS, generated
from uqhole import DataModule

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
seeds = pytest.mark.parametrize("seed", range(8))


@seeds
@pytest.mark.parametrize("as_file", [False, True])
def test_every_row_is_used_and_every_number_keeps_its_order(seed, as_file):
    frame = generated(seed)
    frame.to_csv("t.csv", index=False)
    data = DataModule("t.csv" if as_file else frame, split="random")
    parts = [data.training.train, data.training.val, data.testing["test"]]
    rows = np.concatenate([part.index for part in parts])
    assert sorted(rows) == list(range(len(frame)))
    assert np.concatenate([part.labels for part in parts]).tolist() == frame["target"][rows].tolist()
    raw = data.sources.training.inputs
    for name in set(NUMBERS) & set(frame):
        place, known = data.reader.columns.inputs.index(name), frame[name].notna().to_numpy()
        np.testing.assert_array_equal(raw[:, place], frame[name])
        scaled = pd.Series(data.scaling(raw)[known, place])
        assert scaled.rank().tolist() == frame[name][known].rank().tolist()


@seeds
def test_sorting_by_any_column_changes_no_columns_role(seed):
    def roles(frame):
        data = DataModule(frame)
        _ = data.sources.training
        columns = data.reader.columns
        return columns.numeric, columns.categories, columns.dates, columns.unused, columns.time

    frame = generated(seed)
    expected = roles(frame)
    assert expected[3] == ["target"]
    for name in frame:
        assert roles(frame.sort_values(name, ascending=bool(seed % 2))) == expected


@pytest.mark.parametrize("seed", range(2))
def test_the_callers_frame_and_arrays_are_not_written_to(seed):
    frame = generated(seed)
    x, y = frame.drop(columns="target"), frame["target"].to_numpy().copy()
    numbers = x.select_dtypes("number").to_numpy(float).copy()
    before = x.copy(), y.copy(), numbers.copy()
    for inputs in (x, numbers):
        uqhole.Regressor(uqhole.GaussianProcess(inducing=20, samples=4)).fit(inputs, y).predict(inputs)
    pd.testing.assert_frame_equal(x, before[0])
    np.testing.assert_array_equal(y, before[1])
    np.testing.assert_array_equal(numbers, before[2])
