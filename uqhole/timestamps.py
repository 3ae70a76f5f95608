"""Dates that are written as numbers: 20240131, a spreadsheet's 45322, or Unix time."""

import re

import numpy as np
import pandas as pd

DIGITS, SPREADSHEET = "digits", "spreadsheet days"
# Each unit's number in a day, its count at the start of 1970, and the earliest day that it is taken for.
_COUNTS = {
    SPREADSHEET: (1, 25_569, -5_479),
    "Unix seconds": (86_400, 0, 7_305),
    "Unix milliseconds": (86_400e3, 0, 7_305),
    "Unix microseconds": (86_400e6, 0, 7_305),
    "Unix nanoseconds": (86_400e9, 0, 7_305),
}
LATEST = 47_482  # the start of 2100
MOSTLY, ENOUGH_UNNAMED = 0.9, 20
_NAMED = r"(?<!to )\b(date|datetime|timestamp|datum|fecha)\b"
_NAMED_UNIX = r"^(epoch|time|created|updated|modified)$|\b(unix|at$|ts$|(start|end|event|creation) time$)"


def to_days(numbers: np.ndarray, numbering: str) -> np.ndarray:
    """Since 1970, and NaN where a number is no such date."""
    if numbering == DIGITS:
        fits = (numbers % 1 == 0) & (numbers >= 1900_01_01) & (numbers <= 2099_12_31)
        times = pd.to_datetime(np.where(fits, numbers, 0).astype(int).astype(str), "coerce", format="%Y%m%d")
        return np.asarray((times - pd.Timestamp(0)) / pd.Timedelta(days=1), float)
    in_a_day, start, earliest = _COUNTS[numbering]
    days = (numbers - start) / in_a_day
    return np.where((days >= earliest) & (days < LATEST), days, np.nan)


def to_numbers(days: np.ndarray, numbering: str) -> np.ndarray:
    if numbering == DIGITS:
        times = pd.to_datetime(days, unit="D")
        return np.asarray(10_000 * times.year + 100 * times.month + times.day, float)
    in_a_day, start, _ = _COUNTS[numbering]
    return (days * in_a_day + start).round(8 if in_a_day == 1 else 3)


def numbering_of(title: str, numbers: np.ndarray) -> str | None:
    """Many a quantity lies in the range of a count, so the title must agree. Few spell a calendar's days."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).strip().lower()
    possible = [DIGITS, *_COUNTS] if re.search(f"{_NAMED}|{_NAMED_UNIX}", words) else []
    if possible and not re.search(_NAMED, words):  # a time of 40,000 is more likely a duration
        possible.remove(SPREADSHEET)
    if not len(numbers := numbers[~np.isnan(numbers)]):
        return None
    for numbering in possible:
        if np.isfinite(to_days(numbers[:: len(numbers) // 1000 + 1], numbering)).mean() >= MOSTLY:
            return numbering
    if not 1900_01_01 <= numbers[0] <= 2099_12_31:  # which spares nearly every column the work below
        return None
    distinct = np.unique(numbers)
    is_calendar = len(np.unique(distinct // 100)) > 1 and np.isfinite(to_days(distinct, DIGITS)).all()
    return DIGITS if is_calendar and len(distinct) > ENOUGH_UNNAMED else None
