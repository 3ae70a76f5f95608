"""A last row whose numbers sum the others up, and which is therefore no example."""

from contextlib import suppress

import numpy as np

from uqhole.core.text import fold
from uqhole.data.tables.table import Table
from uqhole.errors import UserError, notify

_WORDS = ("total", "totals", "grand total", "sum", "average", "mean")
FEWEST_ROWS = 3
PATIENCE = 4  # columns that are no totals, beyond those that are


def _is_called_total(table: Table) -> bool:
    texts = (column for name, column in table.columns.items() if table.is_text(name))
    return any(fold(c.iloc[-1]).rstrip(":") in _WORDS and (c == c.iloc[-1]).sum() == 1 for c in texts)


def _holds_totals(table: Table) -> bool:
    """Tell whether most of the last row's numbers are their columns' sums, or means if it is called so."""
    lead, last = 0, table.only(np.arange(table.size) == table.size - 1)
    is_called = _is_called_total(table)
    for name in table.columns:
        with suppress(UserError):  # which reading the column will report
            if last.is_numeric(name) and not last.is_missing(name)[0]:
                values = table.numbers(name)
                others, value = values[:-1][~np.isnan(values[:-1])], values[-1]
                has_terms = np.count_nonzero(others) >= (2 if is_called else 3)
                is_sum = value and has_terms and np.isclose(others.sum(), value, 1e-4, 0)
                is_mean = is_called and len(others) and abs(others.mean() - value) < 0.01 * others.std()
                lead += 1 if is_sum or is_mean else -1
        if abs(lead) >= PATIENCE:
            break
    return lead > 0


def without_totals(table: Table) -> Table:
    """Leave out the table's last row if it holds the others' totals."""
    if table.size < FEWEST_ROWS or not _holds_totals(table):
        return table
    advice = " If not, set data.keep_extremes." if table.is_data else ""
    notify(f"{table.path}: the last row holds totals, so it is left out.{advice}")
    return table.only(np.arange(table.size) < table.size - 1)
