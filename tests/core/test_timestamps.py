from datetime import UTC, date, datetime, timedelta

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import uqhole
from uqhole import DataModule, UserError
from uqhole.core.timestamps import DIGITS, LONG_DIGITS, numbering_of, to_days, to_numbers

DAYS = [date(2023, 11, 1) + timedelta(n) for n in range(200)]
UNIX = np.array([int(datetime(d.year, d.month, d.day, tzinfo=UTC).timestamp()) for d in DAYS])
WRITTEN = {
    LONG_DIGITS: np.array([int(day.strftime("%Y%m%d000000")) for day in DAYS]),
    DIGITS: np.array([int(day.strftime("%Y%m%d")) for day in DAYS]),
    "spreadsheet days": np.array([(day - date(1899, 12, 30)).days for day in DAYS]),
    "Unix seconds": UNIX,
    "Unix milliseconds": UNIX * 10**3,
    "Unix microseconds": UNIX * 10**6,
    "Unix nanoseconds": UNIX * 10**9,
}


def sales(dates):
    price = np.random.default_rng(0).normal(size=len(DAYS))
    return pd.DataFrame({"Order date": dates, "price": price, "target": price + [d.weekday() for d in DAYS]})


@pytest.mark.parametrize("numbering", WRITTEN)
def test_numbered_dates_give_the_inputs_and_the_split_of_written_ones(numbering):
    numbers = WRITTEN[numbering].astype(float)
    assert numbering_of("OrderDate", numbers) == numbering
    np.testing.assert_allclose(
        to_numbers(to_days(torch.tensor(numbers), numbering).numpy(), numbering), numbers, rtol=1e-15
    )
    sales(WRITTEN[numbering]).sample(frac=1, random_state=0).to_csv("numbered.csv", index=False)
    sales(DAYS).sample(frac=1, random_state=0).to_csv("plain.csv", index=False)
    numbered, plain = (DataModule(name).testing["test"] for name in ("numbered.csv", "plain.csv"))
    assert numbered.index.equal(plain.index) and numbered.inputs.equal(plain.inputs)
    assert numbered.inputs[:, 0].min() == (DAYS[160] - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("title", "low", "high"),
    [
        ("salary", 30_000, 60_000),
        ("sales to date", 30_000, 60_000),
        ("time", 30_000, 60_000),
        ("price_at_date", 30_000, 60_000),
        ("date_count", 30_000, 60_000),
        ("timestamp_ms", 30_000, 60_000),
        ("run time", 1.1e9, 1.5e9),
        ("population", 1.1e9, 1.5e9),
        ("revenue", 2020_01_01, 2024_12_31),
        ("ticket", 2024_01_01, 2024_01_31),
        ("date", 1, 365),
    ],
)
def test_quantities_stay_quantities(title, low, high):
    assert numbering_of(title, np.linspace(low, high, 31).round()) is None


def test_a_calendars_days_need_no_name_and_a_wrong_one_is_named():
    assert numbering_of("päivä", WRITTEN[DIGITS].astype(float)) == DIGITS
    sales([*WRITTEN[DIGITS][:-1], 2024_02_30]).to_csv("sales.csv", index=False)
    with pytest.raises(UserError, match="line 201, column 'Order date': '20240230' is not a date"):
        DataModule("sales.csv").train_dataloader()
    assert DataModule("sales.csv", numeric=["order date"]).splits.rule == "random"


@pytest.mark.parametrize("numbering", [DIGITS, "Unix seconds"])
def test_new_rows_may_spell_them_either_way_and_an_estimator_gets_its_own_numbers(numbering):
    frame = sales(WRITTEN[numbering])
    x, y = frame.drop(columns="target"), frame["target"]
    model = uqhole.Regressor().fit(x[:150], y[:150]).model_
    later = model.predict(x[150:])
    assert later["flagged"].mean() < 0.2 and (later["prediction"] - y[150:]).abs().mean() < 0.3
    assert later.equals(model.predict(x.assign(**{"Order date": pd.to_datetime(DAYS)})[150:]))
    forest = RandomForestRegressor(10, random_state=0).fit(x, y)
    x.to_csv("new.csv", index=False)
    mended = uqhole.load(uqhole.mend(forest, x, y).save("mended"), trained=forest)
    for rows in ("new.csv", x.assign(**{"Order date": pd.to_datetime(DAYS)})):
        np.testing.assert_allclose(mended.predict(rows)["prediction"], forest.predict(x))
    program = torch.export.load(model.export("model.pt2")).module()
    exported = program(torch.tensor(x[150:].to_numpy(float)))["prediction"]
    np.testing.assert_allclose(exported, later["prediction"], atol=1e-4)
    if numbering == DIGITS:
        session = onnxruntime.InferenceSession(model.export("model.onnx"))
        (exported,) = session.run(["prediction"], {"inputs": x[150:].to_numpy(float)})
        np.testing.assert_allclose(exported, later["prediction"], atol=1e-4)


def test_digits_agree_with_the_calendar_over_two_centuries():
    times = pd.date_range("1900-01-01", "2099-12-31", freq="37h11min7s")
    days = np.asarray((times - pd.Timestamp(0)) / pd.Timedelta(days=1))
    for numbering, form, right in ((DIGITS, "%Y%m%d", np.floor(days)), (LONG_DIGITS, "%Y%m%d%H%M%S", days)):
        found = to_days(torch.tensor(times.strftime(form).to_numpy(float)), numbering).numpy()
        np.testing.assert_allclose(found, right, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("title", "numbering", "options"),
    [("date_id", DIGITS, {}), ("order_dt", "Unix seconds", {}), ("when", "Unix seconds", {"time": "when"})],
)
def test_other_titles_and_zeros_for_gaps(title, numbering, options):
    numbers = np.where(np.arange(200) % 8 == 1, 0, WRITTEN[numbering])
    data = DataModule(pd.concat([sales(numbers)] * 2).rename(columns={"Order date": title}), **options)
    days = data.sources.training.inputs[:200, data.preparation.columns.numeric.index(title)]
    assert data.splits.rule == "time" and not data.preparation.columns.group
    np.testing.assert_array_equal(days, np.where(numbers, UNIX / 86_400, np.nan))


@pytest.mark.parametrize(("numbering", "none"), [(DIGITS, 0), (DIGITS, 9999_12_31), ("Unix seconds", 0)])
def test_a_mended_estimator_gets_its_own_placeholder_for_no_date(numbering, none):
    frame = sales(np.where(np.arange(200) % 8 == 1, none, WRITTEN[numbering]))
    x, y = frame.drop(columns="target"), frame["target"]
    x.to_csv("new.csv", index=False)
    line = LinearRegression().fit(x, y)
    mended = uqhole.mend(line, x, y)
    for rows in (x, "new.csv", x.astype({"Order date": str})):
        np.testing.assert_allclose(mended.predict(rows)["prediction"], line.predict(x))
