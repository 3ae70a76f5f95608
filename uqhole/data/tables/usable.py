"""Which of a table's columns a model can use. Their names and values decide, and never the rows' order."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from uqhole.core.text import fold
from uqhole.data.readers import limits
from uqhole.data.tables import numerals
from uqhole.data.tables.calendars import holds_dates, numbering_of
from uqhole.data.tables.dates import look_like_dates, sample_of
from uqhole.data.tables.table import Table
from uqhole.data.text import words
from uqhole.errors import UserError

ENOUGH_TO_JUDGE = 20  # different values
SLIPS = 0.05  # the share of a column of numbers up to which words are mistakes
FEW_WORDS = 3


def is_named_as_id(title: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|uuid)$|^index$)|[a-z](Id|ID)$", title))


def _counts_rows(numbers: np.ndarray) -> bool:
    """Tell whether whole numbers are packed closely with no repeat, which a measured quantity is not."""
    numbers = numbers[~np.isnan(numbers)]
    is_packed = len(numbers) > ENOUGH_TO_JUDGE and np.ptp(numbers) < 2 * len(numbers)
    return bool(is_packed and (numbers == numbers.round()).all() and pd.Index(numbers).is_unique)


def _has_many_values(present: pd.Series) -> bool:
    return present.nunique() > max(ENOUGH_TO_JUDGE, min(len(present) / 3, limits.CATEGORIES))


def is_mixed(table: Table, name: str, takes_slips: bool) -> bool:
    """Tell whether words among a column's numbers belong there, as in 1, 2 and 3+, or in ticket numbers.

    Unless it ``takes_slips``, other words are mistakes or marks for a gap, which reading the column reports.
    """
    if not (table.needs_patterns(name) and table.is_numeric(name)):
        return False
    present = table.present(name)
    odd = present[~numerals.looks_numeric(present)]
    are_usual = len(odd) > SLIPS * len(present)
    are_values = are_usual and (present.nunique() <= ENOUGH_TO_JUDGE or odd.nunique() > FEW_WORDS)
    return len(odd) > 0 and (takes_slips or are_values)


def is_prose(table: Table, name: str) -> bool:
    """Tell whether a column is free text: many different values of several words each."""
    title = table.titles[name]
    if name in (*table.indices, *table.opaque) or not table.needs_patterns(name) or is_named_as_id(title):
        return False
    present = table.present(name)
    return (
        _has_many_values(present)
        and words.looks_like_prose(title, sample_of(present))
        and not look_like_dates(present)
    )


def _why_unusable(table: Table, name: str, takes_slips: bool) -> str | None:
    """Give the reason to leave a column out, if there is one. It quotes no value, as results record it."""
    if name in table.opaque:
        return "it holds lists, records or bytes. To use them, give each value a column"
    if not len(present := table.present(name)):
        return "it is empty"
    if name in table.indices:
        return None if holds_dates(table, name) else "it is the frame's index. To use it, save reset_index()"
    if name in table.declared and present.nunique() <= min(0.9 * len(present), limits.CATEGORIES):
        return None
    is_named = is_named_as_id(table.titles[name]) and present.nunique() > ENOUGH_TO_JUDGE
    if table.is_numeric(name) and not (table.has_codes(name) or is_mixed(table, name, takes_slips)):
        with suppress(UserError):  # which reading the column will report
            if (is_named or _counts_rows(table.numbers(name))) and not numbering_of(table, name):
                return "it is an identifier. If it is a quantity, list it in data.numeric"
        return None
    if not (is_named or _has_many_values(present)) or look_like_dates(present) or table.is_duration(name):
        return None
    return (
        f"with {present.nunique():,} different values in {len(present):,} rows, it is free text or an "
        "identifier. If they are categories, list it in data.categorical; if quantities, write them as plain "
        "numbers"
    )


def unusable_columns(table: Table, spoken_for: Collection[str], takes_slips: bool = False) -> dict[str, str]:
    """Give the reason for each column that is left out, by its title. Those ``spoken_for`` have a role."""
    taken = set(map(fold, spoken_for))
    free = [name for name in table.columns if name not in taken]
    # A table's only input is what it is about, as in a curve over x = 1, 2, 3.
    if len(free) == 1 and not table.needs_patterns(free[0]) and not is_named_as_id(table.titles[free[0]]):
        free = [name for name in free if name in table.indices or table.is_missing(name).all()]
    reasons = {table.titles[name]: _why_unusable(table, name, takes_slips) for name in free}
    return {title: reason for title, reason in reasons.items() if reason}


def left_out_in_words(title: str, reason: str) -> str:
    return f"The column {title!r} is left out: {reason}."
