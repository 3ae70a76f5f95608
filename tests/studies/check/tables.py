"""Made-up tables for a check."""

import numpy as np
import pandas as pd

from uqhole.studies.check.summary import DataSummary


def machines(rows=400, faulty=0.4, seed=0):
    """Two related readings tell a faulty machine, and a third tells nothing."""
    random = np.random.default_rng(seed)
    state = random.random(rows) < faulty
    heat = random.normal(size=rows) + 3 * state
    readings = {"heat": heat, "hum": heat + 0.3 * random.normal(size=rows), "age": random.random(rows)}
    return pd.DataFrame(readings).round(4).assign(state=np.where(state, "faulty", "fine"))


def summarised(frame, **options):
    frame.to_csv("table.csv", index=False)
    given = {"dataset": "table.csv", "target": "state"} | options
    return DataSummary({f"data.{name}": value for name, value in given.items()})
