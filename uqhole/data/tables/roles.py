"""The columns that say how a table must be split: whose rows belong together, and when each was recorded."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from uqhole.data.tables.calendars import holds_dates
from uqhole.data.tables.table import Table
from uqhole.data.tables.usable import ENOUGH_TO_JUDGE, is_named_as_id
from uqhole.errors import UserError

FEWEST_PEOPLE = 8
LEAST_REPEATS, MOST_GAPS = 0.05, 0.2  # as shares of the rows
_PERSON = r"(?i)(patient|subject|participant|person|customer|client|user)[ _-]?(id|no|nr|num|number|code)?"


def group_column(table: Table, spoken_for: Collection[str]) -> str | None:
    """Find the identifier that repeats. Of several, it is the one with the largest groups."""
    counts = {}
    for name in (name for name in table.columns if name not in spoken_for):
        title = table.titles[name]
        is_person = re.fullmatch(_PERSON, title)
        with suppress(UserError):  # it holds lists, which reading it will report
            if is_person or (is_named_as_id(title) and not holds_dates(table, name)):
                present = table.present(name)
                least = FEWEST_PEOPLE if is_person else ENOUGH_TO_JUDGE + 1
                if least <= (distinct := present.nunique()) <= (1 - LEAST_REPEATS) * len(present):
                    counts[name] = distinct
    return min(counts, key=counts.__getitem__, default=None)


def numbered_groups(table: Table, name: str) -> np.ndarray:
    """Number the groups by first appearance, so that no identifier is kept. Each gap is a group."""
    codes = pd.factorize(table.words(name, exact=True))[0]
    return np.where(table.is_missing(name), -1 - np.arange(len(codes)), codes)


def is_birth(title: str) -> bool:
    """Tell whether a title names a date of birth. That is an age, which new rows share with old ones."""
    return bool(re.search(r"(?i)birth|born|(^|[\W_])dob($|[\W_])", title))


def _can_order_rows(days: np.ndarray) -> bool:
    return np.isnan(days).mean() <= MOST_GAPS and len(np.unique(days[~np.isnan(days)])) > 4


def time_column(days: dict[str, np.ndarray]) -> str | None:
    """Choose the column of dates to split by, which is the latest of those that can order the rows."""
    usable = [name for name, values in days.items() if _can_order_rows(values)]
    return max(sorted(usable), key=lambda name: np.nanmedian(days[name]), default=None)
