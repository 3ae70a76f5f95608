"""Numbers written with a decimal point or a decimal comma, with or without marks between thousands."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute

Mark = Literal[".", ","]
THREADED_ROWS = 10_000
_TEXT = pd.StringDtype("pyarrow")
_SPACES = "' \u00a0\u202f\u2019"
_INFINITY = r"[-+]?inf(?:inity)?"
_SIMPLE = re.compile(r"[-+.\deE]+")
_ONLY_POINT = re.compile(r"\d\.(\d{1,2}|\d{4,})$|(^|[-+])0\.\d|\d{4}\.\d")


def _pattern(mark: Mark) -> str:
    point, thousands = re.escape(mark), f"[{'.,'.replace(mark, '')}{_SPACES}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:{_INFINITY})"


def is_number(cells: pd.Series, mark: Mark) -> np.ndarray:
    return cells.str.fullmatch(f"(?:{_pattern(mark)})").fillna(False).to_numpy(bool)


def looks_numeric(cells: pd.Series) -> np.ndarray:
    """Mark the cells that are numbers, including a spreadsheet's 5%, $5 and (5)."""
    bare = cells.str.strip("%$€£¥()- ")
    return is_number(bare, ".") | is_number(bare, ",")


def has_leading_zero(cells: pd.Series) -> bool:
    text = cells.array.__arrow_array__()
    with_zero = text.filter(pyarrow.compute.starts_with(text, "0"))
    return (pyarrow.compute.max(pyarrow.compute.binary_length(with_zero)).as_py() or 0) > 1


def to_numbers(cells: pd.Series, mark: Mark) -> np.ndarray:
    """Convert cells that are numbers under this mark, or missing, to float64."""
    digits = cells.str.replace(f"[{'.,'.replace(mark, '')}{_SPACES}]", "", regex=True)
    plain = digits.str.replace(",", ".").str.replace("−", "-").str.removeprefix("+")
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


class Plain(NamedTuple):
    """Numbers as programs write them, NaN for a gap; and whether one can only have a decimal point."""

    values: np.ndarray
    shows_point: bool


def read_each(columns: list[pd.Series], missing: tuple[str, ...]) -> list[Plain | None]:
    """Apply ``read_plain`` to each column: to long ones in threads, since Arrow releases Python's lock."""
    read = partial(read_plain, missing=missing)
    if not columns or len(columns[0]) < THREADED_ROWS:
        return list(map(read, columns))
    with ThreadPoolExecutor(pyarrow.cpu_count()) as threads:
        return list(threads.map(read, columns))


def read_plain(cells: pd.Series, missing: tuple[str, ...]) -> Plain | None:
    """Read a column in one quick pass, if it has only plain numbers and gaps, and no mark is in doubt."""
    if cells.dtype != _TEXT:
        return None
    text = cells.array.__arrow_array__()
    first = text[:5].to_pylist()
    if not all(cell is not None and (cell.lower() in missing or _SIMPLE.fullmatch(cell)) for cell in first):
        return None
    if (values := _finite_floats(text)) is None:
        gaps = pyarrow.compute.is_in(pyarrow.compute.ascii_lower(text), pyarrow.array(missing, text.type))
        if (values := _finite_floats(pyarrow.compute.if_else(gaps, None, text))) is None:
            return None
    if any(map(_ONLY_POINT.search, first)):
        return Plain(values, True)
    pointed = text.filter(pyarrow.compute.match_substring(text, "."))
    shows_point = any(map(_ONLY_POINT.search, pointed[:1000].to_pylist()))
    return Plain(values, shows_point) if shows_point or not len(pointed) else None


def _finite_floats(text: pyarrow.ChunkedArray) -> np.ndarray | None:
    try:
        values = text.cast(pyarrow.float64()).to_numpy()
    except pyarrow.ArrowInvalid:
        return None
    return values if np.isfinite(values).sum() == len(text) - text.null_count > 0 else None
