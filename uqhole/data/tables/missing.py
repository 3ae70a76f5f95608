"""Codes that stand for a missing value, such as −999. Only the user can say that a value is one."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

FEWEST_REPEATS = 3
FAR = 2.0  # widths of the other values' range


def without_codes(column: pd.Series, codes: Collection[float | str]) -> pd.Series:
    """Empty the cells that hold one of these codes, however a number among them is written."""
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce").dropna()
    if column.dtype.kind in "iuf":  # in the column's own precision
        return column.mask(column.isin(numbers.astype(column.dtype) if column.dtype.kind == "f" else numbers))
    cells = column.astype("string").str.strip().str.lower()
    written = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    return column.mask(cells.isin([str(code).lower() for code in codes]) | written.isin(numbers))


def doubtful_code(values: np.ndarray) -> float | None:
    """Find a value at either end of some quantities that is as likely to be a code as a measurement.

    That is a run of nines far from all others; or a negative whole number that repeats, and is far from all
    others or is the only negative value.
    """
    distinct, counts = np.unique(values, return_counts=True)
    for end in (0, -1) if len(distinct) > 2 else ():
        value, rest = float(distinct[end]), np.delete(distinct, end).astype(float)
        is_far = abs(value - rest[end]) > FAR * np.ptp(rest)
        is_negative = value <= -9 and value.is_integer() and counts[end] >= FEWEST_REPEATS
        are_nines = bool(re.fullmatch(r"-99+(\.9+)?|999+(\.9+)?", f"{value:.12g}"))
        if (is_negative or are_nines) and (is_far or value < 0 <= rest[0]):
            return value
    return None
