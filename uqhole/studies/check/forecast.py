"""Forecasts what twice the data would buy, from the scores on nested subsets."""

import math
from typing import Any

import numpy as np
import pandas as pd

Z_80 = 1.2816
SLOWING = 0.8  # an error that falls as a power of N gains less with each doubling
MODEL_ERROR = 0.4  # of the forecast, for a curve that is no such power
NOTHING = {"r2": 0.01}  # and otherwise half a point


def forecast(runs: pd.DataFrame, measure: str, examples: int, score_error: float) -> dict[str, Any] | None:
    """Estimate the ``gain`` from doubling ``examples``, with an 80% interval from ``low`` to ``high``.

    The error falls by about one factor with each doubling. That factor is measured between the two largest
    subsets, seed for seed, and carried on a little slower.
    """
    scores = runs.groupby(["data.train_size", "seed"])[f"test/{measure}"].mean().unstack().dropna(how="all")
    scores = scores.set_axis(scores.index.astype(int)).sort_index().dropna(axis=1)
    if len(scores) < 2 or scores.empty:
        return None
    errors, sizes = (1 - scores.iloc[-2:].to_numpy()).clip(1e-4), scores.index[-2:]
    doublings, further = math.log2(sizes[1] / sizes[0]), max(math.log2(examples / sizes[1]), 0)
    slowed = SLOWING ** ((doublings + 1) / 2 + further)
    rate = math.log(errors[0].mean() / errors[1].mean()) / doublings * slowed
    error = errors[1].mean() * math.exp(-max(rate, 0) * further)
    gain = error * -math.expm1(-max(rate, 0))
    steps = (errors[0] - errors[1]) / doublings * slowed
    of_seeds = float(steps.std(ddof=1)) / math.sqrt(len(steps)) if len(steps) > 1 else 0.0
    # Both the validation rows, and the rows that would be added, are a matter of luck.
    margin = Z_80 * float(np.linalg.norm([MODEL_ERROR * gain, of_seeds, 0.5 * score_error]))
    return {"gain": gain, "low": gain - margin, "high": gain + margin, "examples": examples}


def in_words(found: dict[str, Any], measure: str, called: str) -> str:
    low, high, small = max(found["low"], 0), found["high"], NOTHING.get(measure, 0.005)
    if high < 2 * small and found["gain"] < small:
        return "Twice the data would probably buy almost nothing: add better inputs instead."
    if measure in ("r2", "dice"):
        return f"Twice the data would probably add about {low:.2f} to {high:.2f} to its {called}."
    digits = int(high < 0.03)
    low, high = (f"{100 * end:.{digits}f}" for end in (low, high))
    return f"Twice the data would probably add about {low} to {high} points of {called}."
