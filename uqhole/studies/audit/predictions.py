"""Reads and checks predictions that another tool made."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uqhole.data.lazy import Streaming
from uqhole.data.readers.arrays import as_labels, named_arrays
from uqhole.data.readers.in_memory import as_array
from uqhole.errors import listed, notify, require

CLASS_KINDS, TARGET_KINDS = ("logits", "probs"), ("means", "label_logits")
KINDS = (*CLASS_KINDS, *TARGET_KINDS)
CHUNK_VALUES = 1_000_000
SUM_TOLERANCE = 0.02  # float16, or a few printed digits


@dataclass(frozen=True)
class Predictions:
    """Holds one set's ``values`` [samples, examples, outputs], which were found under the name ``kind``."""

    path: Path | str
    kind: str
    values: Any
    labels: np.ndarray | None
    noise: np.ndarray | None

    @classmethod
    def read(cls, source: Any, name: str, labelled: bool = True) -> "Predictions":
        """Read and check a file, or the arrays that it would hold, which messages call ``name``."""
        path: Path | str = name
        if isinstance(source, str | Path):
            path = source = Path(source).expanduser()
            require(source.is_file(), f"There is no file {path}. Check the path.")
        else:
            source = _by_name(source, name)
        arrays, names = named_arrays(source, [*KINDS, "labels", "noise_std"], Streaming().applies)
        kinds = arrays.keys() & TARGET_KINDS or arrays.keys() & CLASS_KINDS
        require(
            len(kinds) == 1,
            f"{path} has the arrays {listed(names)}. It needs exactly one of `logits` and `probs`, or of "
            "`means` and `label_logits`, because its name says which the numbers are.",
        )
        kind = kinds.pop()
        _check_values(arrays[kind], kind, f"{path}: `{kind}`")
        labels = None
        if labelled and "labels" in arrays:
            checked = _class_labels if kind in CLASS_KINDS else _target_labels
            labels = checked(arrays["labels"][...], arrays[kind].shape, path)
        return cls(
            path, kind, arrays[kind], labels, arrays["noise_std"][...] if "noise_std" in arrays else None
        )

    @property
    def has_classes(self) -> bool:
        return self.kind in CLASS_KINDS

    def is_like(self, other: "Predictions", axis: int) -> bool:
        """Say whether both predict the same outputs, and are equally long on this axis."""
        is_same_task = self.kind == other.kind or (self.has_classes and other.has_classes)
        return is_same_task and all(self.values.shape[n] == other.values.shape[n] for n in (axis, 2))


def chunks(values: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a few examples' slice and values at a time."""
    samples, examples, outputs = values.shape
    step = max(CHUNK_VALUES // (samples * outputs), 1)
    parts = (slice(start, start + step) for start in range(0, examples, step))
    return ((part, values[:, part]) for part in parts)


def _by_name(source: Any, name: str) -> dict[str, np.ndarray]:
    """Name the arrays of a mapping, or of a bare array that is alone or paired with its labels."""
    if isinstance(source, Mapping):
        return {str(key): as_array(values) for key, values in source.items()}
    paired = isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) == 1
    values = as_array(source[0] if paired else source)
    require(
        values.dtype.kind in "fiu" and values.ndim and values.size,
        f"{name} must be a path, or an array of numbers.",
    )
    parts = (chunk for _, chunk in chunks(values)) if values.ndim == 3 else [values]
    kind = "logits" if any(_improper(part).any() for part in parts) else "probs"
    notify(f"{name} is read as `{kind}`. To choose, give {{'logits': array}} or {{'probs': array}}.")
    return {kind: values} | ({"labels": as_array(source[1])} if paired else {})


def _improper(values: np.ndarray) -> np.ndarray:
    return (values.min(-1) < 0) | (abs(values.sum(-1, dtype=np.float64) - 1) > SUM_TOLERANCE)


def _check_values(values: Any, kind: str, what: str) -> None:
    axis, wanted = 2, "classes], with at least two classes. For one sample, save array[None]"
    if kind in TARGET_KINDS:
        axis, wanted = 0, "targets], with at least two samples"
    require(
        values.ndim == 3 and values.size and values.shape[axis] > 1 and values.dtype.kind in "fiu",
        f"{what} is {values.dtype} of shape {list(values.shape)}, but must be numbers of shape "
        f"[samples, examples, {wanted}.",
    )

    def refuse(bad: np.ndarray, problem: str) -> None:
        sample, example = np.unravel_index(bad.argmax(), bad.shape)
        require(not bad.any(), f"{what}, at sample {sample}, example {example}, {problem}")

    infinite, improper = np.empty((2, *values.shape[:2]), bool)
    for part, chunk in chunks(values):
        with np.errstate(invalid="ignore"):
            # A class that is ruled out has a logit of −∞.
            largest = chunk.max(-1) if kind in CLASS_KINDS else abs(chunk).max(-1)
            infinite[:, part], improper[:, part] = ~np.isfinite(largest), _improper(chunk)
    refuse(infinite, "has NaN or an infinity. Compute it again.")
    if kind == "probs":
        refuse(
            improper,
            "is not a distribution over the last axis. If the numbers are logits, name them `logits`.",
        )
    elif kind == "logits" and not improper.any():
        notify(f"{what} sums to 1 like probabilities, but is read as logits. If it is not, name it `probs`.")


def _class_labels(labels: np.ndarray, shape: tuple[int, ...], path: Path | str) -> np.ndarray:
    what = f"{path} has predictions of shape {list(shape)} = [samples, examples, classes]; `labels`"
    labels = as_labels(labels, shape[1], what)
    require(
        labels.ndim == 1 and labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < shape[2],
        f"{path}: `labels` must be class indices from 0 to {shape[2] - 1}, "
        f"but has {listed(np.unique(labels))}.",
    )
    return labels


def _target_labels(labels: np.ndarray, shape: tuple[int, ...], path: Path | str) -> np.ndarray:
    fits = labels.shape[:1] == shape[1:2] and labels.size == shape[1] * shape[2]
    require(
        fits and labels.dtype.kind in "fiub" and np.isfinite(labels).all(),
        f"{path}: `labels` must be finite numbers of shape {list(shape[1:])}.",
    )
    return labels.reshape(shape[1:]).astype(float)
