"""The form of the rows that an estimator was mended on, into which rows of any other form are put."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import narwhals
import numpy as np
import pandas as pd
import pyarrow
from pandas.api.types import infer_dtype
from scipy import sparse

from uqhole.adapters.frames import as_times, in_type
from uqhole.core import timestamps
from uqhole.core.text import fold
from uqhole.data.readers.in_memory import as_array, is_data
from uqhole.data.readers.limits import CATEGORIES
from uqhole.data.tables.calendars import read_days
from uqhole.data.tables.columns import FEWEST_NAMED, RARE, Columns, value_of
from uqhole.data.tables.dates import Calendar
from uqhole.data.tables.frames import are_texts, is_frame
from uqhole.data.tables.table import NO_LABEL, Table
from uqhole.data.text.words import TEXT

ColumnForm = dict[str, Any]
"""A column's ``type``, its NumPy ``dtype``, and any ``categories`` or common ``words``.

As it is saved, it names no value that few rows had. None then stands in each such category's place, and
``by_name`` says whether the estimator goes by the categories' names, and not by their places.
"""
_KINDS = {"number": "biuf", "date": "mM", "text": "O", "category": "biufO"}


def container_of(rows: Any) -> str:
    """Name what holds some rows: a library of frames, ``array``, ``sparse``, ``records`` or two of texts."""
    if sparse.issparse(rows):
        return "sparse"
    if are_texts(rows):
        return "series" if isinstance(rows, pd.Series) else "texts"
    if is_frame(rows):
        library = type(rows).__module__.partition(".")[0]
        return "pandas" if isinstance(rows, pd.DataFrame | np.ndarray) else library
    return "records" if isinstance(rows, list) and is_data(rows) else "array"


def collected(rows: Any) -> Any:
    """Compute a lazy frame, and leave any other rows as they are."""
    frame = rows if isinstance(rows, pd.DataFrame) else narwhals.from_native(rows, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, narwhals.LazyFrame) else rows


def taken(rows: Any, places: slice | np.ndarray) -> Any:
    """Take some rows, in their own container."""
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.iloc[places]
    if is_frame(rows):
        return narwhals.from_native(rows)[np.arange(len(rows))[places]].to_native()
    return [rows[place] for place in np.arange(len(rows))[places]] if isinstance(rows, list) else rows[places]


def entry_of(column: pd.Series) -> ColumnForm:
    """Describe a column of the training rows."""
    dtype: Any = column.dtype
    is_named = isinstance(dtype, pd.CategoricalDtype) and not isinstance(dtype.categories, pd.IntervalIndex)
    if is_named and dtype.categories.dtype.kind in "biufO":
        return {"type": "category", "categories": dtype.categories.tolist(), "ordered": dtype.ordered}
    if dtype.kind in "mM" or infer_dtype(column) == "date":
        return {"type": "date" if dtype.kind in "mM" else "day"}
    if infer_dtype(column) in ("integer", "floating", "mixed-integer-float") and dtype.kind == "O":
        return {"type": "number"}
    if dtype.kind != "O":
        return {"type": "number", "dtype": str(getattr(dtype, "numpy_dtype", dtype))}
    if infer_dtype(column) == "boolean":
        words = [False, True]
    elif infer_dtype(column) == "string" and column.nunique() <= min(len(column) / 3, CATEGORIES):
        words = [word for word, count in column.value_counts(sort=False).items() if count >= FEWEST_NAMED]
    else:
        words = []
    return {"type": "text", "words": words, "none": any(gap is None for gap in column[column.isna()])}


@dataclass(frozen=True)
class Schema:
    """Plain values, so that a checkpoint holds them.

    Attributes:
        container: As ``container_of`` names it.
        columns: Each that the estimator takes, in its order. An array of numbers needs none.
        dtype: An array's.
        days: The columns that a frame of polars or Arrow held as dates with no time.
        takes_sparse: Whether sparse rows go to it as they are, although its container is an array.
    """

    container: str
    columns: dict[Any, ColumnForm]
    dtype: str = "float64"
    days: tuple[str, ...] = ()
    takes_sparse: bool = False

    def holds(self, rows: Any) -> bool:
        """Say whether rows come in a container that the estimator can be given as it is."""
        if sparse.issparse(rows):  # which is no array in another form: XGBoost takes its zeros for gaps
            return (self.container == "sparse" or self.takes_sparse) and rows.ndim > 1
        if isinstance(rows, np.ndarray):
            return self.container == "array" and rows.ndim > 1
        has_columns = self.container not in ("array", "series", "texts")
        return has_columns and self.container == container_of(rows) and len(rows) > 0

    def matched(self, names: Collection[Any]) -> dict[Any, Any]:
        """Find each column among a table's names, in any letter case. One that is dropped may be absent."""
        found = {fold(name): name for name in names} | {name: name for name in names}
        titles = (title for title in self.columns if fold(title) in found)
        return {title: found.get(title, found[fold(title)]) for title in titles}

    def has_categories(self, frame: pd.DataFrame) -> bool:
        """Say whether each column that was of categories in training is so in a frame."""
        titles = (title for title in frame if self.columns[title]["type"] == "category")
        return all(frame[title].dtype == "category" for title in titles)

    def mistyped(self, frame: pd.DataFrame) -> list[Any]:
        """List the columns that hold another kind of value than in training, such as numbers as text."""

        def fits(title: Any, dtype: Any) -> bool:
            kind = self.columns[title]["type"]
            return infer_dtype(frame[title]) == "date" if kind == "day" else dtype.kind in _KINDS[kind]

        each = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        return [title for title, dtype in each if not fits(title, dtype)]

    def words(self, name: str) -> list[str]:
        """List the stored spellings of the categories in the column that the reader calls ``name``."""
        entries = (entry for title, entry in self.columns.items() if fold(title) == name)
        return [word for entry in entries for word in _named(entry) if isinstance(word, str)]

    def new_spellings(self, frame: pd.DataFrame) -> dict[Any, dict[int, str]]:
        """Find the cells that are a training category in another case or spacing, by column and row."""
        found = {}
        for title, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
            entry = self.columns.get(title, {})  # since records may have further keys
            if not (words := _named(entry)) or _is_as_trained(dtype, entry):
                continue
            cells, known = frame[title].astype(object), set(words)
            new = [cell for cell in cells.unique() if isinstance(cell, str) and cell not in known]
            folded = {fold(word) for word in words if isinstance(word, str)} if new else ()
            if odd := [cell for cell in new if fold(cell) in folded]:
                found[title] = {int(row): cells.iloc[row] for row in np.flatnonzero(cells.isin(odd))}
        return found

    def respelt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Spell the words and the gaps of rows that came in another container as training did."""
        frame = frame.copy(deep=False)
        for title, entry in self.columns.items():
            if entry["type"] == "text" and "words" in entry and title in frame:
                frame[title] = _as_trained(frame[title], entry)
        return frame

    def parsed(self, table: Table, title: Any, known: Columns) -> Any:
        """Read one of a table's columns in the type that the estimator takes."""
        entry, name = self.columns[title], fold(title)
        calendar = Calendar(**known.dates[name]) if name in known.dates else None
        if entry["type"] == "number" and calendar and calendar.numbering and not table.is_numeric(name):
            return timestamps.to_numbers(read_days(table, name, calendar), calendar.numbering)
        if entry["type"] == "number":
            return in_type(table.numbers(name, known.mark_of(table, name)), entry.get("dtype", "float64"))
        if entry["type"] in ("date", "day"):
            if name in known.durations:
                return as_times(table.durations(name), None, is_duration=True)
            cells = table.columns[name].array
            times = as_times(read_days(table, name, calendar), calendar.zone) if calendar else cells
            times = pd.to_datetime(times, errors="coerce")
            return times.date if entry["type"] == "day" else times
        cells, words = table.columns[name].astype(object), _named(entry)
        is_gap = table.is_missing(name, NO_LABEL) & ~cells.isin(words)
        if words and not isinstance(words[0], str):  # a file spells out numbers and Booleans
            values = {value_of(str(word)): word for word in words}
            cells = cells.map(lambda cell: values.get(own := value_of(str(cell)), own)).astype(object)
        return _as_trained(cells.mask(is_gap), entry).array

    def contained(self, frame: pd.DataFrame, keeps_new: bool = True) -> Any:
        """Give a frame its training categories, and put it in the estimator's container."""
        frame = frame.copy(deep=False)
        for title, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
            if self.columns[title]["type"] != "category" or _is_as_trained(dtype, self.columns[title]):
                continue
            known = pd.Index(_categories_for(frame[title], self.columns[title], keeps_new))
            codes = known.get_indexer(frame[title].astype(object))
            frame[title] = pd.Categorical.from_codes(codes, known, self.columns[title]["ordered"])
        match self.container:
            case "pandas":
                return frame
            case "series":
                return frame[TEXT].fillna("")
            case "texts":
                return frame[TEXT].fillna("").tolist()
            case "records":
                return [row.dropna().to_dict() for _, row in frame.astype(object).iterrows()]
            case "array":
                return frame.to_numpy(self.dtype if self.dtype[0] in "fo" else None)
        backend: Any = self.container
        own = narwhals.from_arrow(pyarrow.table(frame.reset_index(drop=True)), backend=backend)
        days = [narwhals.col(title).cast(narwhals.Date) for title in self.days if title in frame]
        return own.with_columns(days).to_native()

    def as_array(self, values: Any) -> Any:
        """Put numbers that came in another container into the estimator's kind of array."""
        values = in_type(as_array(values).astype(float), self.dtype)
        return sparse.csr_matrix(values) if self.container == "sparse" else values


def _named(entry: ColumnForm) -> list[Any]:
    return entry.get("categories") or entry.get("words", [])


def _is_as_trained(dtype: Any, entry: ColumnForm) -> bool:
    is_same = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered == entry.get("ordered")
    return is_same and dtype.categories.tolist() == entry["categories"]


def _categories_for(column: pd.Series, entry: ColumnForm, keeps_new: bool) -> list[Any]:
    """List the training categories, which keep their codes, and then any others that the column has."""
    known = entry["categories"]
    if None in known and isinstance(column.dtype, pd.CategoricalDtype):
        own = column.cat.categories.tolist()
        if len(own) == len(known) and all(name in (None, its) for name, its in zip(known, own, strict=True)):
            known = own
    if None in known and not entry["by_name"]:  # a rare category's code is lost, so it counts as unknown
        return [f"{RARE} {place}" if name is None else name for place, name in enumerate(known)]
    given = column.dropna().astype(object).convert_dtypes().tolist() if keeps_new or None in known else []
    return [name for name in dict.fromkeys([*known, *given]) if name is not None]


def _as_trained(column: pd.Series, entry: ColumnForm) -> pd.Series:
    """Restore the spaces round a word that training had, and make any gap the kind that it had."""
    gap, words = None if entry.get("none") else np.nan, entry.get("words", [])
    known = {"": gap} | {str(word).strip(): word for word in words} | {word: word for word in words}
    cells = column.astype(object).mask(column.isna(), "").tolist()
    if entry["type"] == "text" and True not in words:  # codes that were read as numbers
        cells = [str(value_of(str(cell))) if type(cell) in (int, float) else cell for cell in cells]
    cells = [
        known.get(cell, known.get(cell.strip(), cell)) if isinstance(cell, str) else cell for cell in cells
    ]
    return pd.Series(cells, column.index, dtype=object)
