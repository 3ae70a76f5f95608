"""Columns that name the rows. A model can only memorise them, and in a sorted file they leak the label."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from uqhole.data.readers import limits
from uqhole.data.readers.calendars import calendar_of, holds_dates, numbering_of, read_days
from uqhole.data.readers.dates import look_like_dates
from uqhole.data.readers.tables import Table
from uqhole.errors import UserError
from uqhole.text import fold

ENOUGH_TO_JUDGE = 20  # rows


def is_named_as_id(title: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|uuid)$|^index$)|[a-z](Id|ID)$", title))


def _counts_rows(table: Table, name: str) -> bool:
    """Whole numbers that all differ may be prices. In order, or close-packed, they are not."""
    numbers = table.numbers(name)
    numbers = numbers[~np.isnan(numbers)]
    if (
        len(numbers) <= ENOUGH_TO_JUDGE
        or (numbers != numbers.round()).any()
        or not pd.Index(numbers).is_unique
    ):
        return False
    is_plain = (np.diff(numbers) > 0).all() or np.ptp(numbers) < 2 * len(numbers)
    return bool(is_plain or any(_rises_with(table, other, name) for other in table.columns))


def _rises_with(table: Table, dates: str, name: str) -> bool:
    """Whether the first column holds dates, whose order the second keeps, as a counter's sample does."""
    with suppress(UserError):  # which reading the column will report
        if holds_dates(table, dates):
            days = read_days(table, dates, calendar_of(table, dates))[table.numbers(name).argsort()]
            return len(np.unique(days)) > ENOUGH_TO_JUDGE and bool((np.diff(days) >= 0).all())
    return False


def why_free_text(present: pd.Series, named_as_id: bool) -> str | None:
    distinct = present.nunique()
    if distinct <= ENOUGH_TO_JUDGE or not (
        named_as_id or distinct > min(len(present) / 3, limits.CATEGORIES)
    ):
        return None
    return (
        f"with {distinct:,} different values in {len(present):,} rows, it is free text or an identifier. If "
        "they are categories, list it in data.categorical; if quantities, write them as plain numbers"
    )


def why_identifier(table: Table, name: str) -> str | None:
    """The reason to leave a column out, if it is one. No reason quotes a value, as results record them."""
    named, quantity = (
        is_named_as_id(table.titles[name]),
        "it is an identifier. If it is a quantity, list it in data.numeric",
    )
    is_number = table.is_numeric(name) and not table.has_codes(name)
    if is_number and numbering_of(table, name):
        return None
    if is_number and not named:
        with suppress(UserError):  # which reading the column will report
            return quantity if _counts_rows(table, name) else None
        return None
    present = table.present(name)
    if (distinct := present.nunique()) <= ENOUGH_TO_JUDGE:
        return None
    if named and distinct < len(present) / 2:
        return "it is an identifier. If rows that share one belong together, name it as data.group"
    if is_number:
        return quantity
    return None if look_like_dates(present) or table.is_duration(name) else why_free_text(present, named)


def identifiers(table: Table, spoken_for: Collection[str]) -> dict[str, str]:
    """The reason for each, by its title. The user has given those that are ``spoken_for`` a role."""
    taken, found = {*map(fold, spoken_for), *table.indices, *table.declared}, {}
    free = [name for name in table.columns if name not in taken]
    for name in free:
        with suppress(UserError):  # it holds lists, which reading it will report
            found[table.titles[name]] = why_identifier(table, name)
    # A table's only input is what it is about, as in a curve over x = 1, 2, 3.
    is_alone = len(free) == 1 and table.is_numeric(free[0]) and not is_named_as_id(table.titles[free[0]])
    return {title: reason for title, reason in found.items() if reason and not is_alone}


def left_out_in_words(title: str, reason: str) -> str:
    return f"The column {title!r} is left out: {reason}."
