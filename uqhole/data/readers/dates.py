"""Dates and times, as days since 1970. pandas reads them; what is left here is what it would guess."""

import warnings

import numpy as np
import pandas as pd

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TWO_WAYS = r"^(\d{1,2})[-./](\d{1,2})[-./](?:\d{4}|\d{2})(?:\D|$)"
_CLOCK = r"(?i)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_DATE = (
    r"(?i)^\d{4}[-./]\d{1,2}[-./]\d|^\d{4}-(?:0\d|1[0-2])$|^\d{8}T\d|^\d{1,2}[-./]\d{1,2}[-./]\d{2}"
    rf"|(?:{_MONTH})[a-z]*\b.*\b\d{{4}}\b|^\d{{1,2}}[- ](?:{_MONTH})[a-z]*[- ]\d\d\b|^{_CLOCK[4:]}$"
)


def look_like_dates(cells: pd.Series) -> bool:
    sample = cells.iloc[:: len(cells) // 200 + 1]
    sample = sample.where(sample.str.contains(_DATE), "")
    return bool(2 * np.isfinite(to_days(sample, day_first=False)).sum() > len(sample))


def orders(cells: pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that can only have the day first, only the month first, and either to a different effect."""
    first, second = cells.str.extract(_TWO_WAYS).astype("Float64").to_numpy(float, na_value=np.nan).T
    return first > 12, second > 12, (first <= 12) & (second <= 12) & (first != second)


def to_days(cells: pd.Series, day_first: bool) -> np.ndarray:
    """NaN where a cell is no date. A time with no zone is UTC, and one with no day is on day 0."""
    codes, distinct = cells.factorize()
    texts = pd.Series(distinct, dtype=object)
    texts = texts.mask(texts.str.fullmatch(_CLOCK), "1970-01-01 " + texts)
    # pandas would take 2024-01-02 for the first of February too.
    turned = texts.str.match(r"\d{1,2}[-./]\d").to_numpy(bool) & day_first
    days = np.full(len(texts), np.nan)
    for which in (True, False):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(texts[turned == which], "coerce", which, utc=True, format="mixed")
        days[turned == which] = (times - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds() / 86400
    return np.where(texts.str.contains(r"\d").to_numpy(bool), days, np.nan)[codes]
