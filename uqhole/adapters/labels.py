"""The labels that come with a caller's inputs, in the form that a model's scores need."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.core.text import fold
from uqhole.data.examples import Examples
from uqhole.data.labels import positions
from uqhole.data.readers.in_memory import InMemory, as_array, is_data
from uqhole.data.sources import Reader, default_root
from uqhole.data.tables import table as tables
from uqhole.data.tables.calendars import calendar_of, read_days
from uqhole.data.tables.dates import Calendar, look_like_dates
from uqhole.data.tables.frames import as_frame, is_frame
from uqhole.data.tables.table import NO_LABEL
from uqhole.errors import UserError, listed, require, suggestion


def columns_named(inputs: Any, y: Any) -> list[str]:
    """List the columns that ``y`` names, if it is a name or a list of names."""
    are_names = isinstance(y, list) and y and all(isinstance(name, str) for name in y)
    return [y] if isinstance(y, str) else y if are_names and set(y) <= set(titles_of(inputs)) else []


def titles_of(inputs: Any) -> list[Any]:
    """List the columns of a frame or of records. Other inputs have none."""
    has_titles = is_frame(inputs) or (isinstance(inputs, list) and is_data(inputs))
    return list(as_frame(inputs[:1])) if has_titles else []


def is_table(inputs: Any) -> bool:
    """Say whether these are a frame, records, or the path of a table."""
    return tables.is_table(Path(inputs)) if isinstance(inputs, str | Path) else bool(titles_of(inputs))


def table_in(inputs: Any, reader: Reader | None) -> tables.Table | None:
    """Read the table that a path names, with the rows that a model predicts for."""
    if not (isinstance(inputs, str | Path) and is_table(inputs)):
        return None
    return (reader or Reader(default_root())).table(str(inputs), "predict")


def file_column(table: tables.Table, title: str, role: str, are_numbers: bool = False) -> pd.Series:
    """Read a file's column as numbers or else as text, with its gaps. If they ``are_numbers``, text fails."""
    name = table.find(title, role)
    if are_numbers and table.is_duration(name):
        return pd.Series(table.durations(name), name=title)
    if are_numbers or (table.is_numeric(name) and not table.has_codes(name)):
        try:
            return pd.Series(table.numbers(name), name=title)
        except UserError:
            if are_numbers:
                raise
    cells = pd.Series(table.columns[name].to_numpy(object), name=title, dtype=object)
    return cells.mask(table.is_missing(name, [""]), None)


def _dates_in(table: tables.Table, title: Any, reader: Reader) -> pd.Series | None:
    """Read a column of text as dates, if it holds them. One that the model uses is read as in training."""
    name, known = fold(title), reader.columns.dates if reader.columns else {}
    if not (name in table.columns and table.needs_patterns(name) and look_like_dates(table.present(name))):
        return None
    calendar = Calendar(**known[name]) if name in known else calendar_of(table, name)
    return pd.to_datetime(pd.Series(read_days(table, name, calendar), name=title), unit="D").dt.round("s")


def with_dates_read(values: pd.Series, reader: Reader) -> pd.Series:
    """Read dates that are written as text, as a file's would be. Other values stay as they are."""
    if values.dtype.kind not in "OU" or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    title = values.name if isinstance(values.name, str) else "by"
    table = reader.table(InMemory("The input", values.reset_index(drop=True).to_frame(title)), "predict")
    dates = _dates_in(table, title, reader) if table else None
    return values if dates is None else dates.rename(values.name)


def column_of(inputs: Any, title: Any, reader: Reader) -> pd.Series | None:
    """Return a column of a frame, an array or a file, whether or not the model uses it, or else None."""
    if table := table_in(inputs, reader):
        if (name := fold(title)) not in table.columns:
            return None
        if (dates := _dates_in(table, title, reader)) is not None:
            return dates
        column = file_column(table, name, "by").mask(table.is_missing(name, NO_LABEL)).rename(title)
        column = column.convert_dtypes() if column.dtype.kind == "f" else column
        return column.astype("category") if name in table.declared else column
    if isinstance(inputs, np.ndarray | Tensor) and inputs.ndim == 2:
        inputs = pd.DataFrame(as_array(inputs))
    titles = {fold(own): own for own in titles_of(inputs)}
    return with_dates_read(as_frame(inputs)[titles[fold(title)]], reader) if fold(title) in titles else None


def given_labels(
    inputs: Any,
    y: Any,
    several: list[str] | None = None,
    reader: Reader | None = None,
    are_numbers: bool = False,
) -> np.ndarray:
    """Return ``y``, or the inputs' column of that name. Columns that name ``several`` get their order.

    A file is read in the way of any ``reader``.
    """
    names = [y] if isinstance(y, str) else y if isinstance(y, list) and len(y) == len(several or ()) else []
    if names and all(isinstance(name, str) for name in names) and (table := table_in(inputs, reader)):
        columns = [file_column(table, name, "y", are_numbers) for name in names]
        y = columns[0] if isinstance(y, str) else pd.concat(columns, axis=1)
    elif named := columns_named(inputs, y):
        titles = list(map(str, titles_of(inputs)))
        for name in named:
            require(
                name in titles,
                f"The rows have no column {name!r} to take the labels from.{suggestion(name, titles)}",
            )
        y = as_frame(inputs)[y]
    elif isinstance(inputs, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame):
        require(
            y.index.equals(inputs.index) or set(y.index) != set(inputs.index),
            "x and y have the same rows in different orders. Align them: y.loc[x.index].",
        )
    if several and is_frame(y):
        y = as_frame(y)
        by_name = {fold(title): title for title in y}
        if set(by_name) >= set(map(fold, several)):
            y = y[[by_name[fold(name)] for name in several]]
    return as_array(y)


def coded(
    labels: np.ndarray, classes: list[Any] | None, several: list[str] | None = None, takes_new: bool = False
) -> Tensor:
    """Code labels as places among the classes, with −1 for a new one, or else as float64."""
    if several:
        require(
            labels.shape[1:] == (len(several),),
            f"The labels have the shape {list(labels.shape)}, but the model has {len(several)} targets.",
        )
        return torch.stack([coded(own, None) for own in labels.T], 1)
    if classes and labels.shape[1:] == (len(classes),) and labels.dtype.kind in "biuf":
        require(np.allclose(labels.sum(1), 1), "The rows have several labels each, and a model predicts one.")
        return torch.from_numpy(labels.argmax(1))
    require(
        labels.ndim and labels.size == len(labels),
        f"The labels have the shape {list(labels.shape)}, but must be one value for each row.",
    )
    require(not pd.isna(labels).any(), "A label is missing. Fill it in, or remove the row.")
    labels = np.array(labels.ravel().tolist()) if labels.dtype.hasobject else labels.ravel()
    if not classes:
        require(
            labels.dtype.kind in "biuf" and np.isfinite(labels).all(),
            "The model predicts a quantity, so its labels must be finite numbers.",
        )
        return torch.from_numpy(labels.astype(float))
    places = pd.Index(classes).get_indexer(pd.Index(labels))
    places = places if (places >= 0).all() else np.where(places >= 0, places, positions(labels, classes))
    require(
        takes_new or (places >= 0).all(),
        f"The labels {listed(np.unique(labels[places < 0]))} are not among the model's classes, "
        f"{listed(classes)}. Correct them, or give those rows as OOD data.",
    )
    return torch.from_numpy(places)


def have_arrived(labels: np.ndarray, classes: list[Any] | None) -> np.ndarray:
    """Say for each row whether none of its labels is a gap, as a frame or a file spells one."""
    gaps = pd.isna(labels)
    if labels.dtype.kind in "OU":
        spellings = NO_LABEL - {str(name).lower() for name in classes or ()}
        gaps = gaps | np.isin(np.strings.lower(labels.astype(str)), list(spellings))
    return ~gaps.any(tuple(range(1, labels.ndim)))


class Labels:
    """Takes labels from ``y``; or else from the examples, or from a loader's batches.

    If it ``takes_gaps``, ``known`` marks the rows that have a label, and the others get a filler.
    ``new_classes`` names the labels that are none of the ``classes``.
    """

    def __init__(
        self,
        inputs: Any,
        y: Any,
        examples: Examples,
        classes: list[Any] | None,
        several: list[str] | None = None,
        takes_new: bool = False,
        takes_gaps: bool = False,
        takes_indices: bool = False,
    ) -> None:
        given = examples.labels if y is None else given_labels(inputs, y, several)
        if takes_indices and classes and (given is None or given.dtype.kind in "biuf"):
            classes = list(range(len(classes)))
        self.known: Tensor | None = None
        self.all: Tensor | None = None
        if takes_gaps and given is not None and given.ndim:
            self.known = torch.from_numpy(arrived := have_arrived(given, classes))
            filler = np.zeros((1, len(several))) if several else np.array(classes or [0])[:1]
            own = coded(given[arrived] if arrived.any() else filler, classes, several, takes_new)
            self.all = own[(self.known.cumsum(0) - 1).clamp(min=0)]
        elif given is not None:
            self.all = coded(given, classes, several, takes_new)
        self.new_classes: list[Any] = []
        if classes and given is not None and self.all is not None:
            is_new = self.all < 0 if self.known is None else (self.all < 0) & self.known
            self.new_classes = pd.unique(given[is_new.numpy()].ravel()).tolist() if is_new.any() else []
        self.classes, self.several, self.taken = classes, several, 0

    def take(self, chunk: Chunk) -> Tensor:
        if self.all is None:
            require(chunk.labels is not None, "These rows have no labels. Give them as y, or as data.target.")
            return coded(as_array(chunk.labels), self.classes, self.several)
        first, self.taken = self.taken, self.taken + len(chunk.raw)
        gaps = "leave out the rows that have none"
        if self.known is not None:
            gaps = "keep a gap for each that has not arrived, as y.reindex(x.index) does"
        require(
            self.taken <= len(self.all),
            f"There are {len(self.all):,} labels, and more rows than that. "
            f"Give one for each row, and {gaps}.",
        )
        return self.all[first : self.taken]

    def require_all_taken(self) -> None:
        count = self.taken if self.all is None else len(self.all)
        require(count == self.taken, f"There are {count:,} labels for {self.taken:,} rows.")
