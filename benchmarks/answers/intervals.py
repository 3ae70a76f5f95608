"""90% intervals round default boosting, against conformalised quantile regression (Romano et al., 2019)."""

import math

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import uqhole
from benchmarks.mending.tables import TABLES

# Each table's file, its target, and the columns that number the rows or give the target away.
SETS = {
    "airfoil": ("shifts/airfoil", "sound_db", []),
    "California": ("shifts/california", "median_house_value", []),
    "diamonds": ("shifts/diamonds", "price", []),
    "insurance": ("skewed/insurance", "charges", []),
    "pollution": ("skewed/pollution", "pm2.5", ["No"]),
    "bike": ("shifts/bike", "cnt", ["instant", "dteday", "casual", "registered"]),
    "houses": ("skewed/houses", "price", []),
}
UNTUNED = ("bike", "houses")


def read(name: str) -> tuple[pd.DataFrame, str]:
    file, target, unused = SETS[name]
    rows = pd.read_csv(TABLES / f"{file}.csv").drop(columns=unused).dropna(subset=target).drop_duplicates()
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category")), target


def parts(rows: pd.DataFrame, target: str, seed: int) -> list[tuple[pd.DataFrame, pd.Series]]:
    """Split rows at random into up to 2,250 that train, 1,000 that validate and 2,000 that test."""
    rows = rows.sample(frac=1, random_state=seed)
    train, val = min(2250, len(rows) // 2), min(1000, len(rows) // 5)
    each = rows[:train], rows[train : train + val], rows[train + val :][:2000]
    return [(part.drop(columns=target), part[target]) for part in each]


def interval_score(y: pd.Series, lower, upper) -> float:
    """Add 20 times any miss to the width."""
    return float(np.mean(upper - lower + 20 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0))))


def quantile_regression(train, val, x: pd.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = (
        HistGradientBoostingRegressor(loss="quantile", quantile=quantile, random_state=seed).fit(*train)
        for quantile in (0.05, 0.95)
    )
    misses = np.sort(np.maximum(low.predict(val[0]) - val[1], val[1] - high.predict(val[0])))
    margin = misses[math.ceil(0.9 * (len(misses) + 1)) - 1]
    return low.predict(x) - margin, high.predict(x) + margin


def mended(train, val, seed: int) -> uqhole.Model:
    return uqhole.mend(
        HistGradientBoostingRegressor(random_state=seed).fit(*train), *train, val=val, seed=seed
    )


def familiar(seeds, names=tuple(SETS)):
    for name in names:
        for seed in seeds:
            train, val, (x, y) = parts(*read(name), seed)
            found, (lower, upper) = (
                mended(train, val, seed).predict(x),
                quantile_regression(train, val, x, seed),
            )
            fifths = pd.qcut(found["prediction"], 5, labels=False, duplicates="drop")
            yield {
                "case": name,
                "score": interval_score(y, found["lower"], found["upper"]) / interval_score(y, lower, upper),
                "coverage": y.between(found["lower"], found["upper"]).mean(),
                "worst fifth": y.between(found["lower"], found["upper"]).groupby(fifths).mean().min(),
                "baseline's worst fifth": y.between(lower, upper).groupby(fifths).mean().min(),
                "negative": (found["lower"] < 0).mean(),
            }


def larger_diamonds(seeds):
    rows, target = read("diamonds")
    large = rows[rows["carat"] > 1.2]
    for seed in seeds:
        train, val, _ = parts(rows.drop(large.index), target, seed)
        x, y = parts(large, target, seed)[2]
        found = mended(train, val, seed).predict(x)
        covered = y.between(found["lower"], found["upper"])
        yield {
            "case": "diamonds",
            "covered or flagged": (covered | found["flagged"]).mean(),
            "covered": covered.mean(),
            "baseline covered": y.between(*quantile_regression(train, val, x, seed)).mean(),
        }
