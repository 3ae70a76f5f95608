"""Seeded tables with all that real ones hold: codes, outliers, sorted counts, gaps, categories and dates."""

import numpy as np
import pandas as pd

COLUMNS = {
    "level": lambda random, n: random.normal(50, 10, n).round(3),
    "amount": lambda random, n: np.where(random.random(n) < 0.04, 7000, 1) * random.uniform(1, 2, n).round(2),
    "reading": lambda random, n: np.where(random.random(n) < 0.2, -9999, random.normal(size=n).round(3)),
    "area": lambda random, n: random.choice(np.arange(500, 9000), n, replace=False),
    "revenue_to_date": lambda random, n: random.normal(1e9, 1e8, n).round(),
    "price": lambda random, n: random.choice([5, 10, 20, 99], n),
    "depth": lambda random, n: np.where(random.random(n) < 0.2, np.nan, random.lognormal(size=n).round(3)),
    "grade": lambda random, n: random.choice(
        ["Poor", "Average", "Total", "Odd"], n, p=[0.5, 0.47, 0.02, 0.01]
    ),
    "day": lambda random, n: (
        pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D")
    ).strftime("%d/%m/%Y"),
    "order_date": lambda random, n: (
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"))
        .strftime("%Y%m%d")
        .astype(int)
    ),
}
NUMBERS = [name for name in COLUMNS if name not in ("grade", "day", "order_date")]


def generated(seed, rows=150):
    """A table with ``level``, five more of the columns, and a quantity ``target`` with a few huge values."""
    random = np.random.default_rng(seed)
    names = ["level", *random.choice(list(COLUMNS)[1:], 5, replace=False)]
    frame = pd.DataFrame({str(name): COLUMNS[name](random, rows) for name in names})
    target = frame["level"] + random.normal(size=rows) + 1e5 * (random.random(rows) < 0.01)
    return frame.assign(target=target.round(2))
