"""DataFrames and arrays, which stand wherever a file's path does."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from uqhole.data.readers.limits import check_bytes
from uqhole.data.readers.npy import file_of
from uqhole.data.tables.frames import are_texts, as_frame, is_frame, is_record, typed_column
from uqhole.data.tables.sheets import LEFT_OUT
from uqhole.data.text.words import TEXT
from uqhole.errors import listed, require
from uqhole.storage.files import replacing

Content: TypeAlias = pd.DataFrame | dict[str, np.ndarray]
"""What a table or an NPZ file would hold."""

_ARRAYS = (pd.DataFrame, pd.Series, np.ndarray, Tensor, sparse.sparray, sparse.spmatrix)


@dataclass(frozen=True, eq=False)
class InMemory:
    """Data in memory, with the name that messages and results use for it."""

    name: str
    content: Content

    def __str__(self) -> str:
        return self.name


Source: TypeAlias = str | InMemory
"""A built-in set's name, a path, or data in memory."""


def as_array(values: Any) -> np.ndarray:
    if sparse.issparse(values):
        size, shape = np.prod(values.shape, dtype=float) * max(values.dtype.itemsize, 4), list(values.shape)
        check_bytes(int(size), f"Made dense, the sparse matrix of shape {shape}", "Use fewer columns.")
        return values.toarray()
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    return values if file_of(values) else np.asarray(values)


def as_rows(value: Any) -> Any:
    """Turn any frame, records or texts into a pandas frame, and a sparse matrix into an array."""
    if are_texts(value):
        return pd.DataFrame({TEXT: value if isinstance(value, pd.Series) else list(value)})
    if is_frame(value) or (isinstance(value, list) and is_data(value)):
        return as_frame(value)
    return as_array(value) if sparse.issparse(value) else value


def is_data(value: Any) -> bool:
    """Tell whether it is one set of examples: a frame, records, an array, ``(x, y)``, or arrays by name."""
    if isinstance(value, Mapping) and is_record(value):
        return _is_inputs(value.get("x"))
    if isinstance(value, tuple):
        return len(value) == 2 and _is_inputs(value[0]) and np.ndim(value[1]) > 0
    if isinstance(value, list):
        return bool(value) and is_record(value[0]) and not is_data(value[0])
    return _is_inputs(value)


def _is_inputs(value: Any) -> bool:
    has_rows = isinstance(value, list) and value and (is_record(value[0]) or isinstance(value[0], list))
    return bool(has_rows) or isinstance(value, _ARRAYS) or is_frame(value) or are_texts(value)


def as_source(source: Any, name: str, target: Any = None) -> Any:
    """Turn a path into text, and data into an ``InMemory`` with this name."""
    if source is None or isinstance(source, str | Path | InMemory):
        return str(source) if isinstance(source, Path) else source
    advice = "Give a path, a DataFrame, records, texts, an array, or (x, y)."
    require(is_data(source) or _is_inputs(source), f"{name} is a {type(source).__name__}. {advice}")
    return InMemory(name, _content(source, name, target or "target"))


def as_sources(sources: Any) -> list[Source]:
    """Turn one OOD set, a list of them or a dictionary by name into a list of sources."""
    if is_data(sources) or isinstance(sources, str | Path | InMemory):
        sources = [sources]
    if not isinstance(sources, Mapping):
        names = ["ood"] if len(sources) == 1 else [f"ood_{n + 1}" for n in range(len(sources))]
        sources = dict(zip(names, sources, strict=True))
    odd = [name for name in map(str, sources) if not name or set(name) & set("/\\")]
    require(not odd, f"An OOD set's name cannot be empty or have a slash: {listed(odd)}.")
    return [as_source(source, str(name)) for name, source in sources.items()]


def _content(source: Any, name: str, target: Any) -> Content:
    if isinstance(source, pd.Series) and (source.index.dtype.kind == "O" or not are_texts(source)):
        return as_frame(source)  # one row
    if isinstance(source, tuple):
        source = {"x": source[0], "y": source[1]}
    arrays = dict(source) if isinstance(source, Mapping) and is_record(source) else {"x": source}
    arrays["x"] = frame = as_rows(arrays["x"])
    if not is_frame(frame):
        return {str(key): _without_objects(as_array(values)) for key, values in arrays.items()}
    return _with_target(frame, arrays["y"], name, target) if "y" in arrays else frame


def _with_target(frame: pd.DataFrame, y: Any, name: str, target: Any) -> pd.DataFrame:
    values, titles = as_array(y), [target] if isinstance(target, str) else target
    has_same_rows = values.shape[:1] == (len(frame),) and values.ndim < 3
    require(has_same_rows, f"{name} has {len(frame):,} rows, but y has not as many.")
    ys = values.reshape(len(frame), -1).T
    require(len(titles) == len(ys), f"In {name}, y has {len(ys)} columns. List their names as the target.")
    for title in titles:
        require(title not in frame, f"{name} is a pair (x, y), but x has a column {title!r} too. Drop it.")
    if isinstance(y, pd.Series | pd.DataFrame) and not y.index.equals(frame.index):
        problem = f"In {name}, x and y have the same rows in different orders. Align them: y.loc[x.index]."
        require(set(y.index) != set(frame.index), problem)
    return frame.assign(**dict(zip(titles, ys, strict=True)))


def _without_objects(values: np.ndarray) -> np.ndarray:
    """Give a real type to text or mixed numbers, which pandas hands over as Python objects."""
    if not values.dtype.hasobject:
        return values
    require(
        values.ndim > 1 or not pd.isna(values).any(), "A label is missing. Fill it in, or remove the row."
    )
    return np.array(values.tolist())


def _storable(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _storable(pd.Series(np.asarray(column), column.index)).astype("category")
    column = typed_column(column)
    return column if column.dtype.kind in "biufmM" else column.astype("string")


def save(named: InMemory, folder: Path, left_out: Mapping[str, str]) -> Path:
    """Write data to a file that reads the same, under a hash of its content, so that a config can name it.

    Of a frame's columns that are ``left_out``, only the titles and the reasons are written.
    """
    content = named.content
    if isinstance(content, pd.DataFrame):
        twice = content.columns[content.columns.map(str).duplicated()]
        require(twice.empty, f"{named} has two columns called {listed(twice)}. Rename one.")
        columns = {str(title): column for title, column in content.reset_index(drop=True).items()}
        content = pd.DataFrame({t: _storable(column) for t, column in columns.items() if t not in left_out})
        content.attrs = {LEFT_OUT: dict(left_out)} if left_out else {}
        stream = content.to_parquet(index=False)
        path = folder / hashlib.sha256(stream).hexdigest()[:16] / f"{named}.parquet"
        with replacing(path) as scratch:
            scratch.write_bytes(stream)
        return path
    if file := file_of(content["x"]):  # it may be far too large to copy
        content = content | {"x": np.array(str(file))}
    digest = hashlib.sha256(str(file.stat().st_mtime_ns).encode() if file else b"")
    for name, values in content.items():
        require(
            not values.dtype.hasobject, f"{named}: `{name}` must hold numbers or text, not Python objects."
        )
        digest.update(repr((name, values.shape, values.dtype)).encode())
        for block in np.array_split(np.atleast_1d(values), values.nbytes // 2**23 + 1):
            digest.update(block.tobytes())
    path = folder / digest.hexdigest()[:16] / f"{named}.npz"
    with replacing(path) as scratch:
        np.savez(scratch, **content)
    return path
