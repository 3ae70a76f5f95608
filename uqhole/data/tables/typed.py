"""Tables whose files know their numbers from their text: Parquet, Excel, JSON Lines and NumPy's."""

import io
import json
import zipfile
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from uqhole.core.text import fold
from uqhole.data.readers import limits
from uqhole.data.readers.npy import read_npy
from uqhole.data.tables.delimited import read_text
from uqhole.data.tables.sheets import LEFT_OUT, SAMPLED_ROWS, Sheet, is_header, require_rows, top_row
from uqhole.data.tables.style import Style
from uqhole.errors import listed, notify, require


def read_parquet(path: Path, _: Style) -> Sheet:
    with pyarrow.parquet.ParquetFile(path) as file:
        facts = file.metadata
        cells = facts.num_rows * facts.num_columns
        require(
            0 < cells <= limits.TABLE_CELLS, f"{path} has {cells:,} cells, not 1 to {limits.TABLE_CELLS:,}."
        )
        limits.check_bytes(sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups)), path)
        table = file.read()
    frame, saved = table.to_pandas(ignore_metadata=True), table.schema.pandas_metadata or {}
    categorical = [c["field_name"] for c in saved.get("columns", ()) if c["pandas_type"] == "categorical"]
    frame = frame.astype({name: "category" for name in categorical if name in frame})
    indices = [name for name in saved.get("index_columns", ()) if isinstance(name, str)]
    left_out = json.loads((table.schema.metadata or {}).get(b"PANDAS_ATTRS", "{}")).get(LEFT_OUT, {})
    return Sheet(table.column_names, frame, indices=indices, left_out=left_out)


def _as_text(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    return [["" if pd.isna(cell) else str(cell) for cell in row] for row in rows]


def _data_sheet(book: Any, path: Path, style: Style) -> Any:
    """Choose the first of the sheets that name the most of the columns that are wanted."""
    wanted, fits = {*map(fold, style.columns), fold(style.target or "target")}, []
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # which some programs write wrongly
        top = {fold(cell) for row in _as_text(islice(sheet.values, SAMPLED_ROWS)) for cell in row} - {""}
        fits.append((len(top & wanted), bool(top)))
    chosen = book.worksheets[fits.index(max(fits))]
    filled = (sheet for sheet, (_, has_cells) in zip(book.worksheets, fits, strict=True) if has_cells)
    if others := [sheet.title for sheet in filled if sheet is not chosen]:
        notify(f"{path}: the sheet {chosen.title!r} is read, and not {listed(others)}.")
    return chosen


def read_excel(path: Path, style: Style) -> Sheet:
    from openpyxl import load_workbook  # pandas would turn an error, such as #DIV/0!, into a gap

    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(8 * sum(part.file_size for part in archive.infolist()), path)
    with closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        sheet = _data_sheet(book, path, style)
        rows = [[None if cell == "" else cell for cell in row] for row in sheet.values]
    grid = pd.DataFrame(rows, dtype=object).dropna(axis=1, how="all")
    filled = grid.dropna(how="all")
    require_rows(len(filled), path)
    first = _as_text(filled[:SAMPLED_ROWS].to_numpy())
    top = top_row(first)
    header = first[top] if is_header(first[top:], style.columns, path) else None
    grid = grid[filled.index[top] + bool(header) : filled.index[-1] + 1]
    require_rows(len(grid), path)
    return Sheet(header, grid.reset_index(drop=True), np.asarray(grid.index) + 1)


def read_json_lines(path: Path, style: Style) -> Sheet:
    text = io.StringIO(read_text(path, style))
    frame = pd.read_json(
        text, lines=True, dtype=False, convert_dates=False, convert_axes=False, precise_float=True
    )
    require(frame.size, f"{path} has no rows.")
    return Sheet(list(map(str, frame.columns)), frame.infer_objects())


def read_matrix(path: Path, _: Style) -> Sheet:
    values = read_npy(path, stays_on_disk=lambda _: True)
    pair = "Save the inputs as x.npy and the labels as y.npy, or both in an NPZ."
    require(
        values.size and values.ndim == (1 if values.dtype.names else 2),
        f"{path} has the shape {list(values.shape)}, so it is no table. {pair}",
    )
    require(values.size <= limits.TABLE_CELLS, f"{path} has over {limits.TABLE_CELLS:,} cells. {pair}")
    return Sheet((values.dtype.names and list(values.dtype.names)) or None, pd.DataFrame(values[...]))
