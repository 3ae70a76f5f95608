"""The rows that a pool offers for labelling, exactly as its owner gave them."""

import warnings
from collections import UserString
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from uqhole.core.text import fold
from uqhole.data.readers.in_memory import as_array, as_rows
from uqhole.data.tables.frames import as_record
from uqhole.data.tables.table import Table, _sheet
from uqhole.errors import UserError, UserNotice

EXACT = 2**53  # up to which float64 holds every whole number


def in_order(pool: Any) -> tuple[Any, list[int] | None]:
    """Give a loader's rows once each, in the order of its data set, and with their indices in that."""
    if not isinstance(pool, DataLoader) or isinstance(pool.dataset, IterableDataset):
        return pool, None
    has_own_batches = pool.batch_size is None and pool.batch_sampler is not None
    batches: Any = list(pool.batch_sampler or ()) if has_own_batches else [list(pool.sampler)]
    indices = np.unique(np.hstack([*chain.from_iterable(batches)])).tolist()
    if pool.batch_sampler is None and np.ndim(batches[0][0]):  # the data set is indexed by whole batches
        whole = [[index] for index in indices]
        return DataLoader(pool.dataset, None, sampler=whole, collate_fn=pool.collate_fn), indices
    size = len(batches[0]) if has_own_batches else pool.batch_size
    options: dict[str, Any] = {"collate_fn": pool.collate_fn, "num_workers": pool.num_workers}
    return DataLoader(pool.dataset, size, sampler=indices, **options), indices


def rows_in_memory(pool: Any, count: int) -> pd.DataFrame:
    """Return the pool as a frame, which for images or a loader has no columns."""
    rows = as_rows(pool)
    if not isinstance(rows, pd.DataFrame):
        is_matrix = isinstance(rows, np.ndarray | Tensor | list) and np.ndim(rows[0]) == 1
        return pd.DataFrame(as_array(rows), copy=False) if is_matrix else pd.DataFrame(index=range(count))
    if not isinstance(pool, pd.DataFrame | np.ndarray):  # pandas rounds whole numbers that have gaps
        for title in [title for title in rows.select_dtypes(float) if rows[title].abs().max() >= EXACT]:
            rows[title] = pd.array(
                [as_record(record).get(title) for record in pool]
                if isinstance(pool, list)
                else narwhals.from_native(pool).lazy().collect()[title].to_list()
            )
    return rows


def rows_in_file(table: Table, target: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table's rows twice: with numbers as numbers, and cell for cell as the file has them."""
    with warnings.catch_warnings(action="ignore", category=UserNotice):  # which reading it has given
        sheet = _sheet(table.path, replace(table.style, target=target))
        cells = sheet.cells.set_axis(sheet.header or list(table.titles.values()), axis=1)
        cells = cells if sheet.rows is None else cells.set_axis(sheet.rows.tolist())
        cells = cells.loc[table.rows, ~cells.columns.duplicated()]
        if not table.delimiter:
            return cells, cells
        typed, written = cells.copy(), cells.astype(object)
        for title in cells:
            # A number cannot start a formula, so it is no text for write_csv to guard.
            is_signed = cells[title].str.fullmatch(r"[-+][\d.,]*([eE][-+]?\d+)?").to_numpy(bool)
            written.loc[is_signed, title] = written.loc[is_signed, title].map(UserString)
            if (name := fold(title)) in table.columns and (numbers := _numbers(table, name)) is not None:
                typed[title] = numbers
    return typed, written


def _numbers(table: Table, name: str) -> np.ndarray | None:
    """Return a column's numbers, unless it is text or they would lose digits."""
    if table.has_codes(name) or not table.is_numeric(name):
        return None
    if table.columns[name].str.fullmatch(r"-?\d{1,18}").all():
        return table.columns[name].astype("int64").to_numpy()
    with suppress(UserError):
        numbers = table.numbers(name)
        return None if (abs(numbers) >= EXACT).any() else numbers
    return None
