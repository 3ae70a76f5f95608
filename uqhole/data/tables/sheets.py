"""A table's cells as a file holds them, and finding its header."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from uqhole.core.text import fold
from uqhole.data.tables import numerals
from uqhole.errors import notify, require

SAMPLED_ROWS = 200
_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none")
_MISSING_SIGNS = ("?", "-", "--", "–", "—", ".")
MISSING = ("", *_MISSING_WORDS, *_MISSING_SIGNS)
LEFT_OUT = "uqhole_left_out"
"""Where a stored frame's metadata names the columns that were not written."""


@dataclass
class Sheet:
    """A table's cells. Rows of empty cells among the others are kept.

    Attributes:
        header: None if there is none.
        lines: Each row's line, for messages.
        delimiter: Empty unless the file is text throughout.
        indices: The columns that were a frame's index.
        rows: Each row's place below the header, from 0, if empty lines make that differ from its place here.
        left_out: The titles of columns that a stored frame had, each with any reason to give for that.
    """

    header: list[str] | None
    cells: pd.DataFrame
    lines: np.ndarray | None = None
    delimiter: str = ""
    indices: list[str] = field(default_factory=list)
    rows: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)


def blank_rows(columns: Iterable[pd.Series], count: int) -> np.ndarray:
    """Find the indices of the rows whose every cell is empty."""
    blank = np.arange(count)
    for column in columns:
        cells = column if len(blank) == count else column.iloc[blank]
        is_text = isinstance(cells.dtype, pd.StringDtype)
        empty = cells.fillna("").str.strip() == "" if is_text else cells.isna()
        if not len(blank := blank[empty.to_numpy(bool)]):
            break
    return blank


def top_row(rows: list[list[str]]) -> int:
    """Find the first row that spans the table and fills most of it. What is above that is a title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    width = Counter(filled).most_common(1)[0][0]
    for place, (row, count) in enumerate(zip(rows, filled, strict=True)):
        unnamed_index = not row[0].strip()
        if len(row) >= width and count + unnamed_index > width / 2:
            return place
    return 0


def _run_in_order(cells: np.ndarray) -> bool:
    steps = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").diff()[1:]
    return len(steps) > 1 and bool((steps > 0).all() or (steps < 0).all())


def is_header(rows: list[list[str]], names: tuple[str, ...], path: Path) -> bool:
    """Tell whether the first row names the columns, rather than holding values like those below it.

    ``names`` are what the columns are called if it does not.
    """
    top = [cell.strip() for cell in rows[0]]
    if 2 * len({*map(fold, top)} & {*map(fold, names)}) > min(len(top), len(names)):
        return True
    below = [row for row in rows[1:] if row != rows[0]]
    grid = np.array([[*map(str.strip, row), *[""] * len(top)][: len(top)] for row in [top, *below]], object)
    flat = pd.Series(grid.ravel(), dtype="string[pyarrow]")
    numbers = numerals.looks_numeric(flat).reshape(grid.shape)
    gaps = flat.str.lower().isin(MISSING).to_numpy(bool).reshape(grid.shape)
    numeric = 2 * numbers[1:].sum(0) > (~gaps[1:]).sum(0)
    if not below:
        return not numbers[0].any()
    if (numeric & ~numbers[0] & ~gaps[0]).any():
        return True
    if names:
        return False
    # Years, wavelengths or pandas' own numbers run in order, as the rows below them do not.
    first, second = grid[:2, numbers[0]]
    if _run_in_order(first) and (len(first) > 5 or not _run_in_order(second)):
        if numbers[0].all():
            notify(
                f"{path}: the first row's numbers are taken for a header. If they are data, "
                "give data.columns."
            )
        return True
    recurs = (grid[1:] == grid[0]).any(0) | gaps[0]
    return not (recurs[~numeric].all() or (numbers[0].sum() > 2 and recurs[~numeric].mean() >= 0.5))


def require_rows(count: int, path: Path) -> None:
    require(count, f"{path} has no rows below its header.")
