"""Dates that are written as numbers: 20240131, a spreadsheet's 45322, or Unix time."""

import re

import numpy as np
import pandas as pd
import torch
from torch import Tensor

# Checkpoints hold these names.
DIGITS, LONG_DIGITS, SPREADSHEET = "the form YYYYMMDD", "the form YYYYMMDDhhmmss", "spreadsheet days"
# Each unit's number in a day, its count at the start of 1970, and the earliest day that it is taken for.
_COUNTS = {
    SPREADSHEET: (1, 25_569, -5_479),
    "Unix seconds": (86_400, 0, 7_305),
    "Unix milliseconds": (86_400e3, 0, 7_305),
    "Unix microseconds": (86_400e6, 0, 7_305),
    "Unix nanoseconds": (86_400e9, 0, 7_305),
}
EARLIEST, LATEST = -25_567, 47_482  # the starts of 1900 and of 2100
NO_DATE = (0, 9999_12_31)
MOSTLY, ENOUGH_UNNAMED = 0.9, 20
_DATE = r"(date|datetime|timestamp|datum|fecha|dt)"
_OF_A_QUANTITY = r".*\b(at|to|on|by|per|for|from|since|until|before|after)\b"  # price at date
_NAMED_PLAINLY = rf"^(?!{_OF_A_QUANTITY})(.*\b)?{_DATE}$|^date (of |\w+ed$)"
_NAMED = rf"\b({_DATE}\b|unix|at$|ts$|(start|end|event) time$)|^(day|time|epoch|created|updated|modified)$"


def to_days(numbers: Tensor, numbering: str) -> Tensor:
    """Since 1970, and NaN for ``NO_DATE``. It is plain arithmetic, so that an exported model can hold it."""
    if numbering in _COUNTS:
        in_a_day, start, _ = _COUNTS[numbering]
        days = (numbers - start) / in_a_day
    else:
        rest, pairs = numbers, [torch.zeros_like(numbers)] * 3
        for _ in range(2 if numbering == DIGITS else 5):
            higher = (rest / 100).floor()
            rest, pairs = higher, [rest - 100 * higher, *pairs]
        month, day, hour, minute, second = pairs[:5]
        # With years that start in March, the leap day comes last (Hinnant's days-from-civil formula).
        year, month = (rest - 1).where(month < 3, rest), (month + 9).where(month < 3, month - 3)
        leap_days = (year / 4).floor() - (year / 100).floor() + (year / 400).floor()
        days = 365 * year + leap_days + ((153 * month + 2) / 5).floor() + day - 719_469
        days = days + (3600 * hour + 60 * minute + second) / 86_400
    return days.masked_fill((numbers == NO_DATE[0]) | (numbers == NO_DATE[1]), torch.nan)


def to_numbers(days: np.ndarray, numbering: str) -> np.ndarray:
    if numbering in _COUNTS:
        in_a_day, start, _ = _COUNTS[numbering]
        return (days * in_a_day + start).round(8 if in_a_day == 1 else 3)
    times = pd.to_datetime((86_400 * days).round(), unit="s")
    parts = (times.year, times.month, times.day, times.hour, times.minute, times.second)
    numbers = np.zeros(len(days))
    for part in parts[: 3 if numbering == DIGITS else 6]:
        numbers = 100 * numbers + part.to_numpy(float)
    return numbers


def checked_days(numbers: np.ndarray, numbering: str) -> np.ndarray:
    """With NaN also where a number is no such date, as 20240230 is none."""
    days = to_days(torch.tensor(numbers), numbering).numpy()
    earliest = _COUNTS[numbering][2] if numbering in _COUNTS else EARLIEST
    days = np.where((days >= earliest) & (days < LATEST), days, np.nan)
    return days if numbering in _COUNTS else np.where(to_numbers(days, numbering) == numbers, days, np.nan)


def numbering_of(title: str, numbers: np.ndarray) -> str | None:
    """Many a quantity lies in the range of a count, so the title must agree. Few spell a calendar's days."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).strip().lower()
    some = numbers[:: len(numbers) // 1000 + 1]
    if not len(some := some[~np.isnan(some) & (some != NO_DATE[0]) & (some != NO_DATE[1])]):
        return None
    if re.search(_NAMED, words):
        counts = [name for name in _COUNTS if name != SPREADSHEET or re.search(_NAMED_PLAINLY, words)]
        fitting = (
            name
            for name in (DIGITS, LONG_DIGITS, *counts)
            if np.isfinite(checked_days(some, name)).mean() >= MOSTLY
        )
        return next(fitting, None)
    if not 1900_01_01 <= some[0] <= 2099_12_31:  # which spares nearly every column the work below
        return None
    distinct = np.unique(some)
    is_calendar = len(np.unique(distinct // 100)) > 1 and np.isfinite(checked_days(distinct, DIGITS)).all()
    return DIGITS if is_calendar and len(distinct) > ENOUGH_UNNAMED else None
