"""The last fifth of a series, predicted at once, against default boosting that is given the date."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import uqhole
from benchmarks.mending.tables import TABLES

# Each table's file, its dates, its target, and the columns that number the rows or give the target away.
SETS = {
    "CO2": ("series/co2_monthly", "date", "co2", []),
    "oil": ("series/brent_daily", "Date", "Price", []),
    "bike": ("shifts/bike", "dteday", "cnt", ["instant", "casual", "registered"]),
    "flights": ("series/uk_daily_flights", "Date", "Number of flights", []),
    "unemployment": ("series/us_unemployment_by_industry", "date", "rate", ["unemployed_thousands"]),
}
STRAIGHT = "straight"
UNTUNED = ("flights", "unemployment")


def read(name: str, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Give a table's inputs, with the dates as ``date``, and its target, in the order of time."""
    if name == STRAIGHT:
        random = np.random.default_rng(seed)
        x = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=900), "b": random.normal(size=900)})
        return x, 0.1 * np.arange(900) + x["b"] + random.normal(size=900)
    file, date, target, unused = SETS[name]
    rows = pd.read_csv(TABLES / f"{file}.csv").drop(columns=unused).dropna().rename(columns={date: "date"})
    rows["date"] = pd.to_datetime(rows["date"], dayfirst=name == "flights")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude=["number", "datetime"]), "category"))
    rows = rows.sort_values("date", kind="stable", ignore_index=True)
    return rows.drop(columns=target), rows[target]


def _is_early(x: pd.DataFrame) -> pd.Series:
    return x["date"] < x["date"].quantile(0.8)


def _rmse(prediction, y: pd.Series) -> float:
    return float(np.sqrt(np.mean((prediction - y) ** 2)))


def last_fifth(seeds, names=(STRAIGHT, *SETS), tuning=False):
    """For ``tuning``, the last fifth is left unread, and the fifth before it is predicted."""
    for name in names:
        for seed in seeds:
            x, y = read(name, seed)
            x, y = (x[_is_early(x)], y[_is_early(x)]) if tuning else (x, y)
            early, days = _is_early(x), x.assign(date=(x["date"] - x["date"].min()).dt.days)
            with warnings.catch_warnings(action="ignore"):
                fitted = uqhole.Regressor(conformal_coverage=0.9, random_state=seed).fit(x[early], y[early])
            found, later = fitted.model_.predict(x[~early]), y[~early]
            boosting = HistGradientBoostingRegressor(random_state=seed).fit(days[early], y[early])
            error, baseline = _rmse(found["prediction"], later), _rmse(boosting.predict(days[~early]), later)
            yield {
                "case": name,
                "coverage": float(later.between(found["lower"], found["upper"]).mean()),
                "error": error / baseline,
                "RMSE": error,
                "boosting's RMSE": baseline,
                "width": float((found["upper"] - found["lower"]).mean()),
                "flagged": float(found["flagged"].mean()),
            }
