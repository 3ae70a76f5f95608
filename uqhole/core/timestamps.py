"""Dates that are written as numbers: 20240131, a spreadsheet's 45322, or Unix time."""

import re
from collections.abc import Callable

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


def _parts(numbers: Tensor, numbering: str) -> list[Tensor]:
    """Split a calendar's digits into the year, month, day, hour, minute and second."""
    rest, pairs = numbers, [torch.zeros_like(numbers)] * 3
    for _ in range(2 if numbering == DIGITS else 5):
        higher = (rest / 100).floor()
        rest, pairs = higher, [rest - 100 * higher, *pairs]
    return [rest, *pairs[:5]]


def _first_day(year: Tensor, month: Tensor) -> Tensor:
    # With years that start in March, the leap day comes last (Hinnant's days-from-civil formula).
    year, month = (year - 1).where(month < 3, year), (month + 9).where(month < 3, month - 3)
    leap_days = (year / 4).floor() - (year / 100).floor() + (year / 400).floor()
    return 365 * year + leap_days + ((153 * month + 2) / 5).floor() - 719_468


def to_days(numbers: Tensor, numbering: str) -> Tensor:
    """Count the days since 1970, with NaN where a number is no such date, as 0 and 20240230 are none.

    It is plain arithmetic, so that an exported model can hold it.
    """
    if numbering in _COUNTS:
        in_a_day, start, earliest = _COUNTS[numbering]
        days, exists = (numbers - start) / in_a_day, numbers != NO_DATE[0]
    else:
        year, month, day, hour, minute, second = _parts(numbers, numbering)
        first, earliest = _first_day(year, month), EARLIEST
        days = first + day - 1 + (3600 * hour + 60 * minute + second) / 86_400
        exists = (month >= 1) & (month <= 12) & (day >= 1) & (days < _first_day(year, month + 1))
        exists = exists & (hour < 24) & (minute < 60) & (second < 60) & (numbers == numbers.floor())
    return days.where(exists & (days >= earliest) & (days < LATEST), torch.nan)


def is_impossible(numbers: Tensor, numbering: str) -> Tensor:
    """Tell which numbers are neither such a date nor a gap."""
    is_gap = numbers.isnan() | (numbers == NO_DATE[0]) | (numbers == NO_DATE[1])
    return to_days(numbers, numbering).isnan() & ~is_gap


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


def _words_of(title: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).strip().lower()


def may_be_dates(title: str, numbers: Callable[[], np.ndarray]) -> bool:
    """Tell whether numbers that ``numbering_of`` leaves alone hint at dates by their title and range."""
    return bool(re.search(_NAMED, _words_of(title)) and numbering_of("date", numbers()))


def numbering_of(title: str, numbers: np.ndarray) -> str | None:
    """Name the way in which a column of numbers spells dates, if it does.

    Few quantities spell a calendar's days. Many lie in the range of a count, so there the title must agree.
    """
    words = _words_of(title)
    is_named = re.search(_NAMED, words)
    if not (is_named or ((numbers >= 1900_01_01) & (numbers <= 2099_12_31)).any()):
        return None
    distinct = np.setdiff1d(numbers[~np.isnan(numbers)], NO_DATE)  # so that a placeholder counts once
    some = torch.from_numpy(distinct[:: len(distinct) // 1000 + 1].copy())
    if not is_named and (len(some) <= ENOUGH_UNNAMED or len((some // 100).unique()) < 2):
        return None
    numberings = [DIGITS, LONG_DIGITS] if is_named else [DIGITS]
    if re.search(_NAMED_PLAINLY, words):
        numberings += list(_COUNTS)
    elif is_named and not re.search(_OF_A_QUANTITY + rf" {_DATE}", words):
        numberings += [name for name in _COUNTS if name != SPREADSHEET]
    shares = {name: to_days(some, name).isfinite().double().mean() for name in numberings}
    return next((name for name, share in shares.items() if share >= (MOSTLY if is_named else 0.98)), None)
