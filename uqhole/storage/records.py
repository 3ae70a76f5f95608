"""Whether a fitted estimator holds records of its training data. That is found by trying, for any class."""

import math
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from numbers import Number
from types import FrameType, FunctionType, ModuleType
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from joblib import parallel_config
from scipy import sparse

FEWEST_SHARING = 3  # rows, for a text to be nobody's own
FEWEST_EQUAL = 5  # since a column's least, middle and greatest value are rows too, if it is the only one
MOST_ROWS, MOST_COLUMNS, MOST_SOUGHT = 10_000, 500, 500
SHORTEST_SOUGHT = 6  # in bytes, since fewer may be in a model's own format by chance
CLOSE = 1e-6  # as a share of a value, which allows for float32
_WORD = re.compile(r"\w+")


def records_in(model: Any, rows: Any, predict: Callable[[Any], Any]) -> str:
    """Says what the model holds of its training ``rows``, or returns "" if it finds nothing.

    ``predict`` runs the model on some of those rows. Class labels and the titles of columns are no records.
    """
    parts = list(_parts(model))
    if _holds_texts(parts, rows):
        return f"texts that fewer than {FEWEST_SHARING} training rows had"
    tables = [(table, _are_masks(part)) for part in parts if (table := _table(part)) is not None]
    some = slice(None, None, math.ceil((count := _count(rows)) / MOST_ROWS))
    try:
        views = _views(parts, getattr(rows, "iloc", rows)[some], predict)
    except Exception:  # of any library's type. What cannot be tried is not taken for safe
        return "what may be training rows"
    for view in views:
        for table, are_masks in [*tables, *((own.T, are_masks) for own, are_masks in tables)]:
            is_alike = table.shape[1] == view.shape[1] and not _is_by_column(table)
            if is_alike and (_has_rows(table, view) or (not are_masks and _has_values(table, view))):
                return "training rows"
            if table.shape[0] == count and _is_image(table, some, view):
                return "training rows"
    return ""


def _count(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def _as_pandas(rows: Any) -> Any:
    frame = narwhals.from_native(rows, pass_through=True, eager_only=True)
    return frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else rows


def _parts(model: Any) -> Iterator[Any]:
    """Yields every object that would be stored, but for the names and short texts of attributes."""
    waiting, seen = [model], {}
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, Number | np.number | type | FunctionType | ModuleType):
            continue
        seen[id(part)] = part  # which keeps its id from being used again
        yield part
        if isinstance(part, pd.DataFrame | pd.Series):
            waiting += [part.to_numpy(), *part.axes]
        elif isinstance(part, np.ndarray | pd.Index):
            waiting += np.ravel(part).tolist() if part.dtype.kind in "OUST" else []
        elif isinstance(part, Mapping):
            waiting += [*part, *part.values()]
        elif isinstance(part, list | tuple | set | frozenset):
            waiting += part
        elif not isinstance(part, str | bytes | bytearray) and not sparse.issparse(part):
            with suppress(Exception):  # then it cannot be stored either
                for state in part.__reduce_ex__(4)[1:3]:
                    values = state.values() if isinstance(state, dict) else [state]
                    waiting += [own for own in values if not isinstance(own, str) or len(own) > 100]


def _holds_texts(parts: list[Any], rows: Any) -> bool:
    """Say whether it has a rare cell, a text with a rare word, or a rare cell in a format of its own."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "OUT":
        rows = pd.DataFrame(rows.reshape(len(rows), -1))
    frame = pd.DataFrame(rows) if isinstance(rows, list | pd.Series) else _as_pandas(rows)
    if not isinstance(frame, pd.DataFrame):
        return False
    cells: Counter[str] = Counter()
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        cells.update(cell.strip().lower() for cell in column.tolist() if isinstance(cell, str))
    words: Counter[str] = Counter()
    for cell, count in cells.items():
        words.update(dict.fromkeys(_WORD.findall(cell), count))
    public = [*frame.columns]
    for part in parts if cells else ():
        if hasattr(part, "get_params"):
            with suppress(Exception):  # the name of a step or an option may be a rare word too
                public += [own for pair in part.get_params().items() for own in pair if isinstance(own, str)]
                public += list(part.classes_)
    names = {str(name).strip().lower() for name in public}
    rare = (_rare(cells) | _rare(words)) - names - set(_WORD.findall(" ".join(names)))
    sought = [own for cell in cells if cell in rare and len(own := cell.encode()) >= SHORTEST_SOUGHT]
    for part in parts if rare else ():
        if isinstance(part, str) and len(part) <= 100:
            if not rare.isdisjoint([part.strip().lower(), *_WORD.findall(part.lower())]):
                return True
        elif isinstance(part, str | bytes | bytearray):
            content = (part.encode() if isinstance(part, str) else part).lower()
            if any(cell in content for cell in sought[:MOST_SOUGHT]):
                return True
    return False


def _rare(counts: Counter[str]) -> set[str]:
    return {text for text, count in counts.items() if text and count < FEWEST_SHARING}


def _table(values: Any) -> Any:
    """Returns a copy of any numbers with one or two axes as float64 [rows, width], and otherwise None."""
    if sparse.issparse(values):
        return sparse.csr_array(values, dtype=float, copy=True)
    if isinstance(values := _as_pandas(values), pd.DataFrame):
        values = values.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan)
    elif isinstance(values, list) and values and isinstance(values[0], list | tuple | np.ndarray):
        with suppress(Exception):
            values = np.array(values, float)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or values.ndim not in (1, 2):
        return None
    table = np.array(values, float).reshape(len(values), -1) if values.size else None
    return None if table is None else np.nan_to_num(table, copy=False, posinf=0, neginf=0)


def _are_masks(values: Any) -> bool:
    """Say whether they are Booleans, which pick columns, or sets of 256 bits, which pick categories."""
    first = values[0] if isinstance(values, list) else values
    if not isinstance(first, np.ndarray):
        return False
    return first.dtype == bool or (first.dtype == np.uint32 and first.shape[1:] == (8,))


def _views(parts: Iterable[Any], rows: Any, predict: Callable[[Any], Any]) -> list[Any]:
    """Returns the rows as each part is given them while the model predicts, and as it transforms them.

    A part holds rows as it got them: scaled, encoded, or with some columns only. Watching the calls finds
    those forms, however the parts are put together.
    """
    count, estimators = _count(rows), {id(part) for part in parts if hasattr(part, "fit")}
    views: dict[Any, Any] = {}
    given: dict[int, tuple[Any, Any]] = {}

    def note(values: Any) -> Any:
        if getattr(values, "shape", ())[:1] != (count,) or (view := _table(values)) is None:
            return None
        return views.setdefault((view.shape, view.sum()), view)

    def watch(frame: FrameType, *_: Any) -> None:  # since it returns None, it sees only calls
        if frame.f_code.co_argcount > 1:
            part, values = map(frame.f_locals.get, frame.f_code.co_varnames[:2])
            if id(part) in estimators and (view := note(values)) is not None:
                given.setdefault(id(part), (part, view))

    note(rows)
    rows, tracer = deepcopy(rows), sys.gettrace()  # a step may write to its input
    with warnings.catch_warnings(action="ignore"), parallel_config("sequential"):
        sys.settrace(watch)
        try:
            predict(rows)
        finally:
            sys.settrace(tracer)
        for part, view in given.values():
            with suppress(Exception):  # most parts have no transform
                note(part.transform(view.copy()))
    return list(views.values())


def _is_by_column(table: Any) -> bool:
    """Say whether it describes each column alone, as medians or thresholds do, and so links no values."""
    if (count := table.shape[0]) == 1:
        return True
    steps = table[1:] - table[:-1]
    are_codes = steps.min() == steps.max() == 1  # as of each column's categories
    return bool(are_codes or (count >= FEWEST_EQUAL and steps.min() >= 0))


def _has_rows(table: Any, view: Any) -> bool:
    """Say whether several different rows of the table are whole rows of the view."""
    weights = np.random.default_rng(0).uniform(1, 2, (view.shape[1], 3))
    theirs, ours = view @ weights, np.unique(table @ weights, axis=0)
    theirs = theirs[theirs[:, 0].argsort()]
    places = np.searchsorted(theirs[:, 0], ours[:, 0])
    equal = [np.isclose(theirs[own.clip(0, len(theirs) - 1)], ours, CLOSE, 0) for own in (places - 1, places)]
    is_row = equal[0].all(1) | equal[1].all(1)
    # With one column, a row is only a value, as a threshold or a class is.
    return bool(is_row.sum() >= FEWEST_EQUAL and (view.shape[1] > 1 or is_row.mean() > 0.5))


def _has_values(table: Any, view: Any) -> bool:
    """Say whether a row of the table has enough of one row's values to single that out, as a cluster may.

    Values that the shares p₁, p₂, … of n rows have single one out if n · p₁ · p₂ · … < 1.
    """
    if sparse.issparse(table) or sparse.issparse(view):
        return False
    ordered, margins = np.sort(view.T), CLOSE * np.abs(table.T)
    having = np.stack(
        [
            column.searchsorted(own + margin, "right") - column.searchsorted(own - margin)
            for column, own, margin in zip(ordered, table.T, margins, strict=True)
        ],
        1,
    )
    surprise = np.log(len(view) / having.clip(1)) * ((having > 0) & (table != 0))
    # Counts and other whole numbers meet many rows' values by chance, but not mostly one row's.
    enough = np.maximum(math.log(len(view)) + 1, surprise.sum(1) / 2)
    return any(
        (np.isclose(view, table[row], CLOSE, 0) @ surprise[row]).max() > enough[row]
        for row in np.flatnonzero(surprise.sum(1) > enough)[:MOST_SOUGHT]
    )


def _is_image(table: Any, some: slice, view: Any) -> bool:
    """Say whether a column of the table is an affine function of the view, row by row."""
    width = view.shape[1]
    if sparse.issparse(table) or sparse.issparse(view) or width > min(view.shape[0] - 10, MOST_COLUMNS):
        return False
    ours, theirs = (own[: width + 200] - own[: width + 200].mean(0) for own in (table[some], view))
    ours = ours[:, (np.diff(np.sort(ours, 0), axis=0) > 0).sum(0) >= 10]  # not classes, or their weights
    left = ours - theirs @ np.linalg.lstsq(theirs, ours)[0]
    return bool((left.std(0) < 100 * CLOSE * ours.std(0)).any())
