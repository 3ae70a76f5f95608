"""Arrays from anywhere, as examples."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.text import fold
from uqhole.data.examples import Examples
from uqhole.data.labels import unify
from uqhole.data.lazy import PIECE_BYTES, LazyInputs, Streaming, numbered
from uqhole.data.readers import limits
from uqhole.data.readers.npy import StaysOnDisk, file_of, read_npy, read_npz
from uqhole.errors import listed, notify, require

CHANNELS = (1, 3, 4)


def _blocks(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield blocks of rows that are small enough to copy, each after the index of its first row."""
    step = PIECE_BYTES // max(values[:1].nbytes, 1) + 1
    return ((start, values[start : start + step]) for start in range(0, len(values), step))


def require_finite(values: np.ndarray, what: str, missing_allowed: bool = False, rows: Any = None) -> None:
    """Refuse NaN and infinities, naming the row. ``rows`` are those that the values have in their source."""
    for start, block in _blocks(values) if values.dtype.kind == "f" else ():
        bad = np.isinf(block) if missing_allowed else ~np.isfinite(block)
        if block.itemsize > 4:
            bad |= abs(block) > 1e38
        row = start + int(bad.reshape(len(bad), -1).any(1).argmax())
        require(
            not bad.any(),
            f"{what} has NaN or an infinity in row {rows[row] if rows else row}. Correct or remove that row.",
        )


def _narrowest(x: np.ndarray) -> type:
    """Choose float32, unless that would blur a feature that is large beside its spread, as a Unix time is."""
    if np.can_cast(x.dtype, np.float32):
        return np.float32
    rows = x.reshape(-1, x.shape[-1])
    high, low = (extreme.reduce(rows).astype(float) for extreme in (np.fmax, np.fmin))
    close = abs(high) > 1e3 * (high - low)
    parts = (block[:, close] for _, block in _blocks(rows))
    exact = all(np.array_equal(part.astype(np.float32), part, equal_nan=True) for part in parts)
    return np.float32 if exact else np.float64


def check_form(x: Any, what: str, sequences: bool | None) -> None:
    require(
        x.dtype.kind in "biuf" and 2 <= x.ndim <= 4 and x.size,
        f"{what} is {x.dtype} of shape {list(x.shape)}. It must be numbers: [examples, features], or images.",
    )
    require(
        x.ndim == 3 or not sequences,
        f"{what} has the shape {list(x.shape)}, but data.sequences needs [examples, steps, sensors].",
    )
    require(
        x.ndim < 4 or x.shape[1] not in CHANNELS or x.shape[3] not in CHANNELS,
        f"{what} has the shape {list(x.shape)}, whose channels could be first or last. Flatten each example.",
    )
    if x.ndim == 3 and sequences is None and x.dtype != np.uint8:
        notify(
            f"{what}, of shape {list(x.shape)}, is read as grey images, on one scale. "
            "If it is [examples, steps, sensors], set data.sequences to true, and each sensor gets its own."
        )


def arranged(x: np.ndarray, sequences: bool | None, is_whole: bool = False) -> np.ndarray:
    """Give inputs their axes and type. A part cannot tell what the whole needs, so it keeps its digits."""
    if x.ndim == 2 or sequences:
        return np.require(x, _narrowest(x) if is_whole else np.promote_types(x.dtype, np.float32), ["C", "W"])
    x = x[:, None] if x.ndim == 3 else x.transpose(0, 3, 1, 2) if x.shape[3] in CHANNELS else x
    return np.require(x, np.uint8 if x.dtype == np.uint8 else np.float32, ["C", "W"])


def as_inputs(x: np.ndarray, what: str, sequences: bool | None = False) -> Tensor:
    """Check an array, and give vectors, sequences [examples, steps, sensors], or images with channels first.

    uint8 images stay pixels. If ``sequences`` is None, three axes of other numbers are images, with a notice.
    """
    check_form(x, what, sequences)
    require_finite(x, what, missing_allowed=x.ndim == 2)
    return torch.from_numpy(np.ascontiguousarray(arranged(x, sequences, is_whole=True)))


def _read_rows(x: Any, what: str, sequences: bool | None, rows: list[int], seeds: list[int]) -> np.ndarray:
    values = x[rows]
    require_finite(values, what, values.ndim == 2, rows)
    return arranged(values, sequences)


def _inputs(
    x: Any, what: str, sequences: bool | None, streaming: Streaming, file: Path | None
) -> Tensor | LazyInputs:
    """Convert a small array at once, and a large one a batch at a time."""
    size = x.size * (1 if x.dtype == np.uint8 and x.ndim > 2 else max(x.dtype.itemsize, 4))
    if isinstance(x, np.ndarray) and not streaming.applies(size):
        limits.check_bytes(size, what, "Set data.stream to true.")
        return as_inputs(x, what, sequences)
    check_form(x, what, sequences)
    read = partial(_read_rows, x, what, sequences)
    names = numbered(str(file.resolve().parts[-2:]), len(x)) if file else None
    like = torch.from_numpy(read([0], [0]))
    return LazyInputs(read, torch.arange(len(x)), like, names=names, workers=streaming.processes(0))


def as_labels(y: np.ndarray, count: int, what: str) -> np.ndarray:
    several = y.ndim == 2 and len(y) == count and y.shape[1] > 1 and y.dtype.kind in "biuf"
    is_one_hot = several and (y >= 0).all() and np.allclose(y.sum(1), 1)
    form = f"{what} is {y.dtype} of shape {list(y.shape)}"
    problem = f"{form}, but must have one value, or one for each target, for each of {count:,} examples."
    require(not is_one_hot, f"{problem} For one-hot or soft labels, save their argmax.")
    require(y.ndim < 3, f"{problem} For a class at each pixel, give a folder with images/ and masks/.")
    require(several or (y.shape in ((count,), (count, 1)) and y.dtype.kind in "biufUS"), problem)
    require_finite(y, what)
    return unify(y if several else y.ravel())


def named_arrays(
    source: Path | Mapping[str, np.ndarray], wanted: Iterable[str], stays_on_disk: StaysOnDisk | None = None
) -> tuple[dict[str, Any], list[str]]:
    """Give the wanted arrays and the names of all arrays, from an NPZ file or from a dictionary."""
    if isinstance(source, Path):
        return read_npz(source, wanted, stays_on_disk)
    arrays = {fold(name): values for name, values in source.items()}
    return {name: arrays[fold(name)] for name in wanted if fold(name) in arrays}, list(arrays)


def labels_beside(path: Path) -> Path | None:
    """Find the file of labels, if there is one: y.npy for x.npy, and y_train.npy for X_train.npy."""
    names = (re.sub(r"(?<![^\W_])[xX](?![^\W_])", y, path.name, count=1) for y in "yY")
    return next((other for other in map(path.with_name, names) if other != path and other.is_file()), None)


def read_npy_examples(
    path: Path, labels: Path | None, sequences: bool | None, streaming: Streaming
) -> Examples:
    inputs = _inputs(read_npy(path, streaming.applies), str(path), sequences, streaming, path)
    return Examples(inputs, as_labels(read_npy(labels), len(inputs), str(labels)) if labels else None)


def read_examples(
    path: Path | str, group: str | None, sequences: bool | None, streaming: Streaming, content: Any = None
) -> Examples:
    """Read an NPZ file, or the ``content`` that ``path`` only names. ``x`` may name a .npy file."""
    wanted = ["x", "y", *([group] if group else [])]
    arrays, names = named_arrays(content or Path(path), wanted, streaming.applies)
    require(
        "x" in arrays, f"{path} has the arrays {listed(names)}, but no `x`. Save it as savez(x=..., y=...)."
    )
    x = arrays["x"]
    if file := Path(path).parent / str(x) if x.dtype.kind == "U" and not x.ndim else file_of(x):
        require(file.is_file(), f"{path} takes its inputs from {file}, which is not there. Restore it.")
        x = read_npy(file, streaming.applies)
    inputs = _inputs(x, f"{path}: `x`", sequences, streaming, file)
    labels, groups = (
        as_labels(arrays[name][...], len(inputs), f"{path}: `{name}`") if name in arrays else None
        for name in ("y", group)
    )
    return Examples(inputs, labels, groups)
