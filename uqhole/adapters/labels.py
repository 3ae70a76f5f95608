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
from uqhole.data.readers.in_memory import as_array, is_data
from uqhole.data.sources import Reader, default_root
from uqhole.data.tables import table as tables
from uqhole.data.tables.calendars import calendar_of, read_days
from uqhole.data.tables.dates import look_like_dates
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


def column_of(inputs: Any, title: Any, reader: Reader) -> pd.Series | None:
    """Return a column of a frame, an array or a file, whether or not the model uses it, or else None."""
    if table := table_in(inputs, reader):
        if (name := fold(title)) not in table.columns:
            return None
        if table.needs_patterns(name) and look_like_dates(table.present(name)):
            days = pd.Series(read_days(table, name, calendar_of(table, name)), name=title)
            return pd.to_datetime(days, unit="D").dt.round("s")
        column = file_column(table, name, "by").mask(table.is_missing(name, NO_LABEL)).rename(title)
        column = column.convert_dtypes() if column.dtype.kind == "f" else column
        return column.astype("category") if name in table.declared else column
    if isinstance(inputs, np.ndarray | Tensor) and inputs.ndim == 2:
        inputs = pd.DataFrame(as_array(inputs))
    titles = {fold(own): own for own in titles_of(inputs)}
    return as_frame(inputs)[titles[fold(title)]] if fold(title) in titles else None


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
        self.classes, self.several, self.taken = classes, several, 0

    def take(self, chunk: Chunk) -> Tensor:
        if self.all is None:
            require(chunk.labels is not None, "These rows have no labels. Give them as y, or as data.target.")
            return coded(as_array(chunk.labels), self.classes, self.several)
        first, self.taken = self.taken, self.taken + len(chunk.raw)
        require(self.taken <= len(self.all), f"There are {len(self.all):,} labels, and more rows than that.")
        return self.all[first : self.taken]

    def require_all_taken(self) -> None:
        count = self.taken if self.all is None else len(self.all)
        require(count == self.taken, f"There are {count:,} labels for {self.taken:,} rows.")
