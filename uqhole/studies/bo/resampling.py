"""Gives intervals by resampling whole problems, because one problem's runs are not independent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

RESAMPLES = 2000
Bootstrapped = dict[str, Any]
"""``value``, with the ``low`` and ``high`` ends of its 95% interval. Each is NaN where it is undefined."""


def bootstrap(
    terms: pd.DataFrame, units: pd.Series, statistic: Callable[[np.ndarray], np.ndarray]
) -> Bootstrapped:
    """Estimate a ``statistic`` of the means of the columns of ``terms``: [..., columns] → [...].

    Percentile intervals are too narrow for few units, so these are expanded as in Hesterberg (2015).
    """
    groups = terms.dropna().groupby(units)
    sums, counts = groups.sum().to_numpy(float), groups.size().to_numpy()
    n = len(counts)
    with np.errstate(all="ignore"):
        value = statistic(sums.sum(0) / counts.sum())
        ends = np.full((2, *np.shape(value)), np.nan)
        if n > 1:
            weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
            values = statistic(weights @ sums / (weights @ counts)[:, None])
            values = values[np.isfinite(values).reshape(RESAMPLES, -1).all(1)]
            tail = ndtr(math.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
            ends = np.quantile(values, [tail, 1 - tail], axis=0) if len(values) else ends
    return {"value": np.asarray(value).tolist(), "low": ends[0].tolist(), "high": ends[1].tolist()}


def mean(values: pd.Series | pd.DataFrame, units: pd.Series) -> Bootstrapped:
    """Estimate the mean of a column, or of each column of a table."""
    if isinstance(values, pd.Series):
        return bootstrap(values.to_frame(), units, lambda means: means[..., 0])
    return bootstrap(values, units, lambda means: means)


def ratio(above: pd.Series, below: pd.Series, units: pd.Series) -> Bootstrapped:
    return bootstrap(pd.DataFrame({0: above, 1: below}), units, lambda m: m[..., 0] / m[..., 1])


def correlation(a: pd.Series, b: pd.Series, units: pd.Series) -> Bootstrapped:
    """Estimate Pearson's correlation."""

    def pearson(means: np.ndarray) -> np.ndarray:
        a, b, ab, aa, bb = np.moveaxis(means, -1, 0)
        spreads = [np.where(s - m**2 > 1e-12 * s, s - m**2, np.nan) for m, s in ((a, aa), (b, bb))]
        return ((ab - a * b) / np.sqrt(spreads[0] * spreads[1])).clip(-1, 1)

    return bootstrap(pd.DataFrame(dict(enumerate([a, b, a * b, a * a, b * b]))), units, pearson)
