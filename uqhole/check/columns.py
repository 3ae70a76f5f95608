"""Which of a table's columns a model should not see, and what is done about the others' gaps."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from uqhole.data.readers import limits, numerals
from uqhole.data.readers.columns import ENOUGH_TO_JUDGE, is_named_as_id
from uqhole.data.readers.dates import look_like_dates
from uqhole.data.readers.tables import Table
from uqhole.errors import UserError, listed
from uqhole.text import fold

SLIPS = 0.05


def _counts_rows(values: pd.Series) -> bool:
    """Whole numbers that all differ may be prices. In order, or close-packed, they are not."""
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (values.is_unique and (numbers == numbers.round()).all()):
        return False
    return bool((np.diff(numbers) > 0).all() or np.ptp(numbers) < 2 * len(numbers))


def _words_among_numbers(table: Table, name: str) -> pd.Series:
    """Those of a column of mostly numbers, if they are too many to be slips that the user should mend."""
    present = table.present(name)
    if not (table.is_text(name) and table.is_numeric(name)):
        return present[:0]
    words = present[~np.asarray(numerals.looks_numeric(present), bool)]
    return words if len(words) > SLIPS * len(present) else present[:0]


def _why_useless(table: Table, name: str) -> str | None:
    try:
        present = table.present(name)
    except UserError:
        return "it holds lists, records or bytes"
    if not len(present):
        return "it is empty"
    distinct, named = present.nunique(), is_named_as_id(table.titles[name])
    if distinct <= ENOUGH_TO_JUDGE:
        return None
    if named and distinct < len(present) / 2:
        return "it is an identifier. If rows that share one belong together, name it as data.group"
    words = _words_among_numbers(table, name)
    if table.is_numeric(name) and not (table.has_codes(name) or len(words)):
        is_id = named or _counts_rows(present)
        return "it is an identifier. If it is a quantity, list it in data.numeric" if is_id else None
    if look_like_dates(present) or not (named or distinct > min(len(present) / 3, limits.CATEGORIES)):
        return None
    return (
        f"with {distinct:,} different values in {len(present):,} rows, such as "
        f"{listed((words if len(words) else present)[:1])}, it is free text or an identifier. If they are "
        "categories, list it in data.categorical; if quantities, write them as plain numbers"
    )


def useless_columns(table: Table, spoken_for: Collection[str]) -> dict[str, str]:
    """The reason for each, by its title. The user has given those that are ``spoken_for`` a role."""
    taken = {*map(fold, spoken_for), *table.indices}
    reasons = {table.titles[name]: _why_useless(table, name) for name in table.columns if name not in taken}
    return {title: reason for title, reason in reasons.items() if reason}


def mixed_columns(table: Table, spoken_for: Collection[str]) -> list[str]:
    """The titles of those that have words among their numbers, as 1, 2 and 3+."""
    free = (name for name in table.columns if name not in {*map(fold, spoken_for), *table.indices})
    return [table.titles[name] for name in free if len(_words_among_numbers(table, name))]


def gaps(table: Table, numeric: Collection[str], categorical: Collection[str]) -> list[str]:
    mends = {"filled with the training median": numeric, "a category of their own": categorical}
    gappy = {
        mend: [table.titles[name] for name in names if table.is_missing(name).any()]
        for mend, names in mends.items()
    }
    return [f"Gaps in {listed(titles)} are {mend}." for mend, titles in gappy.items() if titles]
