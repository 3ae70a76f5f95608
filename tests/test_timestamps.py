from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import uqhole
from uqhole import DataModule, UserError
from uqhole.timestamps import numbering_of, to_days, to_numbers

DAYS = [date(2023, 11, 1) + timedelta(n) for n in range(200)]
UNIX = np.array([int(datetime(d.year, d.month, d.day, tzinfo=UTC).timestamp()) for d in DAYS])
WRITTEN = {
    "digits": np.array([int(day.strftime("%Y%m%d")) for day in DAYS]),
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
    np.testing.assert_allclose(to_numbers(to_days(numbers, numbering), numbering), numbers, rtol=1e-15)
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
    assert numbering_of("päivä", WRITTEN["digits"].astype(float)) == "digits"
    sales([*WRITTEN["digits"][:-1], 2024_02_30]).to_csv("sales.csv", index=False)
    with pytest.raises(UserError, match="line 201, column 'Order date': '20240230' is not a date"):
        DataModule("sales.csv").train_dataloader()
    assert DataModule("sales.csv", numeric=["order date"]).splits.rule == "random"


@pytest.mark.parametrize("numbering", ["digits", "Unix seconds"])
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
    np.testing.assert_allclose(mended.predict("new.csv")["prediction"], forest.predict(x))
