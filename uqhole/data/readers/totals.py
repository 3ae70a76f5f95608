"""A last row that sums the others up, and is no example."""

from contextlib import suppress

import numpy as np

from uqhole.data.readers.tables import Table
from uqhole.errors import UserError, notify
from uqhole.text import fold

_WORDS = ("total", "totals", "grand total", "sum", "average")
FEWEST_ROWS = 3
PATIENCE = 4  # columns that are no sums, beyond those that are


def _is_called_total(table: Table) -> bool:
    texts = (column for name, column in table.columns.items() if table.is_text(name))
    return any(fold(c.iloc[-1]).rstrip(":") in _WORDS and (c == c.iloc[-1]).sum() == 1 for c in texts)


def _holds_sums(table: Table) -> bool:
    """Whether most of the last row's numbers are the sums of their columns."""
    lead, last = 0, table.only(np.arange(table.size) == table.size - 1)
    for name in table.columns:
        with suppress(UserError):  # which reading the column will report
            if last.is_numeric(name) and not last.is_missing(name)[0]:
                values = np.nan_to_num(table.numbers(name))
                is_sum = np.count_nonzero(values) > 3 and np.isclose(values[:-1].sum(), values[-1], 1e-4, 0)
                lead += 1 if is_sum else -1
        if abs(lead) >= PATIENCE:
            break
    return lead > 0


def without_totals(table: Table) -> Table:
    if table.size < FEWEST_ROWS or not (_is_called_total(table) or _holds_sums(table)):
        return table
    advice = " If not, set data.keep_extremes." * table.is_data
    notify(f"{table.path}: the last row holds totals, so it is left out.{advice}")
    return table.only(np.arange(table.size) < table.size - 1)
