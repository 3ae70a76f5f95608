"""Dates, times and durations, in days. pandas reads them; what is left here is what it would guess."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TWO_WAYS = r"^(\d{1,2})[-./](\d{1,2})[-./](?:\d{4}|\d{2})(?:\D|$)"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_OFFSET = r" ?(?:(?:utc|gmt)? ?([-+])(\d\d?):?(\d\d)?|z|utc|gmt)$"
_ZONED = re.compile(rf"(?i)(?:{_CLOCK}|T\d{{4,6}})(?P<zone>{_OFFSET})")
_SHORT_YEAR = re.compile(
    rf"(?i)^(\d{{1,2}}(?:[-./]\d{{1,2}}[-./]|[- ](?:{_MONTH})[a-z]*[- ]))(\d\d)(?![\d:])"
)
_DATE = (
    r"(?i)^\d{4}[-./]\d{1,2}[-./]\d|^\d{4}-(?:0\d|1[0-2])$|^\d{8}T\d|^\d{1,2}[-./]\d{1,2}[-./]\d{2}"
    rf"|(?:{_MONTH})[a-z]*\b.*\b\d{{4}}\b|^\d{{1,2}}[- ](?:{_MONTH})[a-z]*[- ]\d\d\b"
    rf"|^{_CLOCK}(?: ?(?:utc|gmt|z|[-+]\d\d:)[-+\d:]*)?$"
)
_HOURS = r"\d+:\d\d:\d\d(?:\.\d+)?"
_DAYS = rf"-?\d+ days?(?:,? \+?{_HOURS})?|-?P(?:\d+D)?(?:T[\d.HMS]+|\d+D)"
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")
LATEST_PLAIN_YEAR = 30
"""A column whose two-digit years go no higher is taken to lie in this century."""


@dataclass(frozen=True)
class Calendar:
    """How a column's dates are read.

    Attributes:
        day_first: Whether 01/02/2024 is in February, if anything has shown it.
        first_year: Two-digit years lie in the hundred years from this one.
        zone: Of the times that name none. It is empty if no time had one, and None if they had several.
        numbering: How they are written, if as numbers.
    """

    day_first: bool | None = None
    first_year: int = 1950
    zone: str | None = ""
    numbering: str | None = None


def sample_of(cells: pd.Series) -> pd.Series:
    """Take about 200 of the different cells, evenly from their sorted order, so the same in any order."""
    distinct = cells.drop_duplicates().sort_values()
    return distinct.iloc[:: len(distinct) // 200 + 1]


def look_like_dates(cells: pd.Series) -> bool:
    sample = sample_of(cells)
    sample = sample.where(sample.str.contains(_DATE), "")
    return bool(2 * np.isfinite(to_days(sample, Calendar())).sum() > len(sample))


def look_like_durations(cells: pd.Series) -> bool:
    """Tell whether cells are durations. Times of day are not, though they give the same numbers."""
    sample = sample_of(cells)
    if not len(sample) or not sample.str.fullmatch(f"{_DAYS}|{_HOURS}").all():
        return False
    return bool(cells.str.contains(r"[DdP]|^(?:2[4-9]|[3-9]\d|\d{3,}):").any())


def orders(cells: pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mark the cells that must have the day first, that must have the month first, and that are in doubt."""
    first, second = cells.str.extract(_TWO_WAYS).astype("Float64").to_numpy(float, na_value=np.nan).T
    return first > 12, second > 12, (first <= 12) & (second <= 12) & (first != second)


def short_years(cells: pd.Series) -> np.ndarray:
    """Give each year that is written with two digits, and NaN for the other cells."""
    return cells.str.extract(_SHORT_YEAR.pattern)[1].astype("Float64").to_numpy(float, na_value=np.nan)


def _offset(text: str) -> str:
    """Give the zone that a time names, as +03:00, or nothing."""
    if not (found := _ZONED.search(text)):
        return ""
    sign, hours, minutes = found.groups()[1:]
    return f"{sign or '+'}{int(hours or 0):02}:{minutes or '00'}"


def offsets(cells: pd.Series) -> np.ndarray:
    codes, distinct = cells.factorize()
    return np.array([*map(_offset, distinct), ""])[codes]


def _unambiguous(text: str, first_year: int) -> str:
    """Write out a date's century and zone. pandas would go by today, and read UTC+3 as three hours behind."""
    text = _SHORT_YEAR.sub(lambda m: f"{m[1]}{first_year + (int(m[2]) - first_year) % 100}", text)
    if found := _ZONED.search(text):
        text = text[: found.start("zone")] + _offset(text)
    return f"1970-01-01 {text}" if re.fullmatch(rf"(?i){_CLOCK}(?:[-+]\d\d:\d\d)?", text) else text


def to_days(cells: pd.Series, calendar: Calendar) -> np.ndarray:
    """Count the days since 1970, with NaN where a cell is no date. A time with no day is on day 0."""
    codes, distinct = cells.factorize()
    texts = pd.Series([_unambiguous(text, calendar.first_year) for text in distinct], dtype=object)
    # pandas would take 2024-01-02 for the first of February too.
    turned = texts.str.match(r"\d{1,2}[-./]\d").to_numpy(bool) & bool(calendar.day_first)
    is_local = offsets(texts) == "" if calendar.zone else np.zeros(len(texts), bool)
    days = np.full(len(texts), np.nan)
    for day_first, local in {*zip(turned.tolist(), is_local.tolist(), strict=True)}:
        which = (turned == day_first) & (is_local == local)
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(texts[which], "coerce", day_first, utc=True, format="mixed")
        if local:  # an hour that comes twice is its first
            summer = np.ones(len(times), bool)
            times = times.dt.tz_localize(None).dt.tz_localize(calendar.zone, summer, "shift_forward")
        days[which] = (times - _EPOCH).dt.total_seconds() / 86400
    return np.where(texts.str.contains(r"\d").to_numpy(bool), days, np.nan)[codes]


def durations_in_days(cells: pd.Series) -> np.ndarray:
    """Read durations in days, with NaN where a cell is none."""
    spans = pd.to_timedelta(
        cells.where(cells.str.fullmatch(f"{_DAYS}|{_HOURS}")).astype(object), errors="coerce"
    )
    return (spans.dt.total_seconds() / 86400).to_numpy(float, na_value=np.nan)


def as_time(days: float, zone: str | None = "") -> pd.Timestamp:
    time = _EPOCH + pd.Timedelta(np.timedelta64(round(days * 86400), "s"))
    return (time.tz_convert(zone) if zone else time).tz_localize(None)
