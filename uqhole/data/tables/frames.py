"""Tables in memory, whichever library holds them, as pandas frames whose cells keep their meaning."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse

_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


def is_record(value: Any) -> bool:
    """Tell whether it is one row with named values: a dictionary, a named tuple, or a database's row."""
    is_mapping = isinstance(value, Mapping) and not issparse(value)  # a DOK matrix is a dictionary
    return is_mapping or hasattr(value, "_asdict") or type(value).__name__ == "Row"


def as_record(value: Any) -> dict[Any, Any]:
    return value._asdict() if hasattr(value, "_asdict") else dict(value)


def is_frame(value: Any) -> bool:
    """Tell whether it has named columns: a frame of pandas, polars or Arrow, or a structured array."""
    if isinstance(value, np.ndarray | pd.DataFrame):
        return isinstance(value, pd.DataFrame) or bool(value.dtype.names)
    wrapped = narwhals.from_native(value, pass_through=True)
    return isinstance(wrapped, narwhals.DataFrame | narwhals.LazyFrame)


def are_texts(value: Any) -> bool:
    """Say whether it is a list, an array or a series of strings, which may have gaps."""
    is_list = isinstance(value, list) or (hasattr(value, "dtype") and len(getattr(value, "shape", ())) == 1)
    has_text = is_list and any(isinstance(cell, str) for cell in value)
    return has_text and all(isinstance(cell, str) or pd.isna(cell) is True for cell in value)


def as_frame(value: Any) -> pd.DataFrame:
    """Turn any frame, a row of one, or a list of records into a pandas frame."""
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, pd.Series):
        return pd.DataFrame([value])
    if isinstance(value, list):
        return pd.DataFrame([as_record(record) for record in value])
    if isinstance(value, np.ndarray):
        return pd.DataFrame(value)
    frame = narwhals.from_native(value)
    return (frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame).to_pandas()


def typed_column(column: pd.Series) -> pd.Series:
    """Convert a column of Python objects to the type that they share, whatever stands for its gaps."""
    if column.dtype != object:
        return column
    kind = infer_dtype(column[column.notna()])
    if kind in _NUMBERS:
        return pd.to_numeric(column.where(column.notna(), np.nan))
    if kind == "boolean":
        return column.where(column.notna(), None).astype("boolean")
    return column.map(_without_mark) if kind.startswith("mixed") else column.infer_objects()


def _without_mark(cell: Any) -> Any:
    """Write a fraction among text as 1255e-3, which reads the same under either decimal mark."""
    if not isinstance(cell, Real | Decimal) or not math.isfinite(cell) or isinstance(cell, int | np.integer):
        return cell
    if cell == round(cell):
        return str(round(cell))
    sign, digits, exponent = Decimal(str(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def with_mark(text: str) -> str:
    """Undo ``_without_mark``, for a cell that turns out to be a category."""
    return repr(float(text)) if re.fullmatch(r"-?\d+e-\d+", text) else text
