"""Law 3: a row's result is the same in any batch or order, and as a frame, a record or a file."""

import pandas as pd
import polars
import pytest

import uqhole
from tests.laws.tables import generated

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


@pytest.fixture(scope="module", params=range(5))
def fitted(request):
    """A model, some rows, and its results for them."""
    frame = generated(request.param, 170)
    x, y = frame.drop(columns="target"), frame["target"]
    model = uqhole.Regressor(uqhole.GaussianProcess(inducing=30, samples=8)).fit(x[12:], y[12:]).model_
    return model, x[:12], model.predict(x[:12])


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True), rtol=1e-4)


def test_in_any_batch_and_order(fitted):
    model, rows, expected = fitted
    assert_same(model.predict(rows[::-1].iloc[:, ::-1])[::-1], expected)
    assert_same(pd.concat(model.predict(rows[n : n + 1]) for n in range(4)), expected[:4])


def test_in_any_form(fitted):
    model, rows, expected = fitted
    rows.to_csv("rows.csv", index=False)
    rows.to_csv("commas.csv", index=False, sep=";", decimal=",")
    rows.to_parquet("rows.parquet")
    forms = [rows.to_dict("records"), polars.from_pandas(rows), rows.astype(str), "rows.csv", "rows.parquet"]
    for form in [*forms, "commas.csv"]:
        assert_same(model.predict(form), expected)


@pytest.mark.parametrize(("name", "odd"), [("level", "4,45"), ("level", "1,234.5"), ("day", "09/25/2022")])
def test_a_row_that_is_written_otherwise_changes_no_other_and_is_named_if_it_does_not_fit(fitted, name, odd):
    model, rows, expected = fitted
    batch = rows.astype(str)
    batch.loc[11, name] = odd
    batch.to_csv("rows.csv", index=False)
    for form in (batch, "rows.csv"):
        try:
            assert_same(model.predict(form)[:11], expected[:11])
        except uqhole.UserError as error:
            assert odd in str(error) and ("row 12" in str(error) or "line 13" in str(error))
