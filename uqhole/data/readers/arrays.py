"""NPZ files, and arrays from anywhere, as examples. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.data.examples import Examples
from uqhole.data.labels import unify
from uqhole.data.readers import limits
from uqhole.data.readers.formats import reading
from uqhole.errors import listed, notify, require
from uqhole.text import fold

CHANNELS = (1, 3, 4)


def _read_array(file: Any, what: str) -> np.ndarray:
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
        file
    )
    require(
        not dtype.hasobject,
        f"{what} holds Python objects, and reading those could run code. Save numbers, "
        "or text with .astype(str).",
    )
    limits.check_bytes(math.prod(shape) * dtype.itemsize, what)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def read_npy(path: Path) -> np.ndarray:
    with reading(path, "Write it again with numpy.save."), path.open("rb") as file:
        return _read_array(file, str(path))


def read_npz(path: Path, wanted: Iterable[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Those of the wanted arrays that the file has, in any letter case; and the names of all that it has."""
    arrays = {}
    with reading(path, "Write it again with numpy.savez."), zipfile.ZipFile(path) as archive:
        members = {fold(name.removesuffix(".npy")): name for name in archive.namelist()}
        for name in (name for name in wanted if fold(name) in members):
            with archive.open(members[fold(name)]) as file:
                arrays[name] = _read_array(file, f"{path}: `{name}`")
    return arrays, list(members)


def require_finite(values: np.ndarray, what: str, missing_allowed: bool = False) -> None:
    if values.dtype.kind == "f":
        bad = np.isinf(values) if missing_allowed else ~np.isfinite(values)
        if values.itemsize > 4:
            bad |= abs(values) > 1e38
        row = int(bad.reshape(len(bad), -1).any(1).argmax())
        require(not bad.any(), f"{what} has NaN or an infinity in row {row}. Correct or remove that row.")


def _narrowest(x: np.ndarray) -> np.ndarray:
    """float32, unless that would blur a feature that is large beside its spread, such as a Unix time."""
    narrow, rows = np.array(x, np.float32, order="C"), x.reshape(-1, x.shape[-1])
    if np.can_cast(x.dtype, np.float32):
        return narrow
    high, low = (extreme.reduce(rows).astype(float) for extreme in (np.fmax, np.fmin))
    close = abs(high) > 1e3 * (high - low)
    blurred = not np.array_equal(narrow.reshape(rows.shape)[:, close], rows[:, close], equal_nan=True)
    return np.array(x, np.float64, order="C") if blurred else narrow


def as_inputs(x: np.ndarray, what: str, sequences: bool | None = False) -> Tensor:
    """Vectors, sequences [examples, steps, sensors], or images with their channels put first.

    uint8 images stay pixels. If ``sequences`` is None, three axes of other numbers are images, with a notice.
    """
    require(
        x.dtype.kind in "biuf" and 2 <= x.ndim <= 4 and x.size,
        f"{what} is {x.dtype} of shape {list(x.shape)}. It must be numbers: [examples, features], or images.",
    )
    require_finite(x, what, missing_allowed=x.ndim == 2)
    require(
        x.ndim == 3 or not sequences,
        f"{what} has the shape {list(x.shape)}, but data.sequences needs [examples, steps, sensors].",
    )
    if x.ndim == 2 or sequences:
        return torch.from_numpy(_narrowest(x))
    if x.ndim == 3:
        if sequences is None and x.dtype != np.uint8:
            notify(
                f"{what}, of shape {list(x.shape)}, is read as grey images, on one scale. "
                "If it is [examples, "
                "steps, sensors], set data.sequences to true, and each sensor gets its own."
            )
        x = x[:, None]
    else:
        first, last = x.shape[1] in CHANNELS, x.shape[3] in CHANNELS
        require(
            not (first and last),
            f"{what} has the shape {list(x.shape)}, whose channels could be first or last. "
            "Flatten each example.",
        )
        x = x.transpose(0, 3, 1, 2) if last else x
    pixels = x.dtype == np.uint8
    return torch.from_numpy(np.array(x, np.uint8 if pixels else np.float32, order="C"))


def as_labels(y: np.ndarray, count: int, what: str) -> np.ndarray:
    several = y.ndim == 2 and len(y) == count and y.shape[1] > 1 and y.dtype.kind in "biuf"
    require(
        not several or (np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()),
        f"{what} has several values an example: multi-label data, several targets or soft labels. "
        "A model predicts one class or one quantity, so fit a model for each column.",
    )
    require(
        y.shape in ((count,), (count, 1)) and y.dtype.kind in "biufUS",
        f"{what} is {y.dtype} of shape {list(y.shape)}, "
        f"but must have one value for each of {count:,} examples."
        + " For one-hot labels, save their argmax."
        * several,
    )
    require_finite(y, what)
    return unify(y.ravel())


def named_arrays(
    source: Path | Mapping[str, np.ndarray], wanted: Iterable[str]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """As ``read_npz``, for a file or for its content."""
    if isinstance(source, Path):
        return read_npz(source, wanted)
    arrays = {fold(name): values for name, values in source.items()}
    return {name: arrays[fold(name)] for name in wanted if fold(name) in arrays}, list(arrays)


def read_examples(
    path: Path | str, group: str | None, sequences: bool | None, content: Any = None
) -> Examples:
    """From a file, or from the ``content`` that ``path`` only names."""
    content = content or (Path(path).suffix.lower() == ".npy" and {"x": read_npy(Path(path))})
    arrays, names = named_arrays(content or Path(path), ["x", "y", *([group] if group else [])])
    require(
        "x" in arrays, f"{path} has the arrays {listed(names)}, but no `x`. Save it as savez(x=..., y=...)."
    )
    inputs = as_inputs(arrays["x"], f"{path}: `x`", sequences)
    labels, groups = (
        as_labels(arrays[name], len(inputs), f"{path}: `{name}`") if name in arrays else None
        for name in ("y", group)
    )
    return Examples(inputs, labels, groups)
