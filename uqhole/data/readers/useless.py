"""Which of a table's columns a model should not see, and what is done about the others' gaps."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from uqhole.data.readers import numerals
from uqhole.data.readers.identifiers import why_free_text, why_identifier
from uqhole.data.readers.tables import Table
from uqhole.data.readers.texts import is_prose
from uqhole.errors import UserError, listed
from uqhole.text import fold

SLIPS = 0.05


def _words_among_numbers(table: Table, name: str, share: float = SLIPS) -> pd.Series:
    """Those of a column of mostly numbers, if they are too many to be slips that the user should correct."""
    present = table.present(name)
    if not (table.is_text(name) and table.is_numeric(name)):
        return present[:0]
    words = present[~np.asarray(numerals.looks_numeric(present), bool)]
    return words if len(words) > share * len(present) else present[:0]


def _why_useless(table: Table, name: str) -> str | None:
    try:
        present = table.present(name)
    except UserError:
        return "it holds lists, records or bytes"
    if not len(present):
        return "it is empty"
    if is_prose(table, name):
        return None
    if reason := why_identifier(table, name):
        return reason
    return why_free_text(present, named_as_id=False) if len(_words_among_numbers(table, name)) else None


def useless_columns(table: Table, spoken_for: Collection[str]) -> dict[str, str]:
    """The reason for each, by its title. The user has given those that are ``spoken_for`` a role."""
    taken = {*map(fold, spoken_for), *table.indices}
    reasons = {table.titles[name]: _why_useless(table, name) for name in table.columns if name not in taken}
    return {title: reason for title, reason in reasons.items() if reason}


def mixed_columns(table: Table, spoken_for: Collection[str], share: float = SLIPS) -> list[str]:
    """The titles of those that have words among their numbers, as 1, 2 and 3+."""
    free = (name for name in table.columns if name not in {*map(fold, spoken_for), *table.indices})
    return [table.titles[name] for name in free if len(_words_among_numbers(table, name, share))]


def gaps(table: Table, numeric: Collection[str], categorical: Collection[str]) -> list[str]:
    treatments = {"filled with the training median": numeric, "a category of their own": categorical}
    gappy = {
        treatment: [table.titles[name] for name in names if table.is_missing(name).any()]
        for treatment, names in treatments.items()
    }
    return [f"Gaps in {listed(titles)} are {treatment}." for treatment, titles in gappy.items() if titles]
