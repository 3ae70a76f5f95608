"""Reading and checking predictions that another tool made."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uqhole.data.lazy import Streaming
from uqhole.data.readers.arrays import as_labels, named_arrays
from uqhole.data.readers.in_memory import as_array
from uqhole.errors import listed, notify, require
from uqhole.metrics.flat import to_keep
from uqhole.metrics.panel import panel_of
from uqhole.metrics.uncertainty import Scores, classification_scores

CHUNK_VALUES = 1_000_000
SUM_TOLERANCE = 0.02  # float16, or a few printed digits


@dataclass(frozen=True)
class Predictions:
    """What is kept of one file's logits or probabilities, of ``shape`` [samples, examples, classes]."""

    path: Path | str
    shape: tuple[int, ...]
    are_logits: bool
    labels: np.ndarray | None
    scores: Scores
    panel: Scores

    @classmethod
    def read(cls, source: Any, labelled: bool, name: str = "The test set") -> "Predictions":
        """From a file, or from what it would hold, which messages call ``name``."""
        path: Path | str = name
        if isinstance(source, str | Path):
            path = source = Path(source).expanduser()
            require(source.is_file(), f"There is no file {path}. Check the path.")
        else:
            source = _by_name(source, name)
        arrays, names = named_arrays(source, ["logits", "probs", "labels"], Streaming().applies)
        kinds = [kind for kind in ("logits", "probs") if kind in arrays]
        require(
            len(kinds) == 1,
            f"{path} has the arrays {listed(names)}. It needs exactly one of `logits` and `probs`, "
            "because its name says which the numbers are.",
        )
        values, what = arrays[kinds[0]], f"{path}: `{kinds[0]}`"
        require(
            values.ndim == 3 and values.size and values.shape[2] > 1 and values.dtype.kind in "fiu",
            f"{what} is {values.dtype} of shape {list(values.shape)}, but must be numbers of shape "
            "[samples, examples, classes], with at least two classes. For one sample, save array[None].",
        )
        are_logits = kinds == ["logits"]
        _check_values(values, are_logits, what)
        given = arrays["labels"][...] if labelled and "labels" in arrays else None
        labels = None if given is None else _checked_labels(given, values, path)
        scores = _scores(values, are_logits, labels)
        if "nll" in scores and (impossible := scores["nll"] >= 1e300).any():
            notify(f"{path} gives a true label a probability of 0, so it has no NLL. Save logits.")
            scores["nll"][impossible] = math.nan
        panel = panel_of(values)
        panel = panel if are_logits else panel | {"samples": panel["samples"].double().log_()}
        return cls(path, values.shape, are_logits, labels, scores, panel)


def _chunks(values: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """A few examples at a time, and which they are."""
    samples, examples, classes = values.shape
    step = max(CHUNK_VALUES // (samples * classes), 1)
    parts = (slice(start, start + step) for start in range(0, examples, step))
    return ((part, values[:, part]) for part in parts)


def _scores(values: Any, are_logits: bool, labels: np.ndarray | None) -> Scores:
    # Filled in place: small results that outlive a chunk would keep its memory from being used again.
    scores: Scores = {}
    for part, chunk in _chunks(values):
        wide = torch.from_numpy(chunk.astype(np.float64))
        own = None if labels is None else torch.from_numpy(labels[part])
        found = to_keep(classification_scores(wide if are_logits else wide.log_(), own))
        scores = scores or {k: v.new_empty(values.shape[1], *v.shape[1:]) for k, v in found.items()}
        for name, column in found.items():
            scores[name][part] = column
    return scores


def _by_name(source: Any, name: str) -> dict[str, np.ndarray]:
    """Arrays by name; or a bare array, alone or paired with its labels."""
    if isinstance(source, Mapping):
        return {str(key): as_array(values) for key, values in source.items()}
    paired = isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) == 1
    values = as_array(source[0] if paired else source)
    require(
        values.dtype.kind in "fiu" and values.ndim and values.size,
        f"{name} must be a path, or an array of numbers.",
    )
    parts = (chunk for _, chunk in _chunks(values)) if values.ndim == 3 else [values]
    kind = "logits" if any(_improper(part).any() for part in parts) else "probs"
    notify(f"{name} is read as `{kind}`. To choose, give {{'logits': array}} or {{'probs': array}}.")
    return {kind: values} | ({"labels": as_array(source[1])} if paired else {})


def _improper(values: np.ndarray) -> np.ndarray:
    return (values.min(-1) < 0) | (abs(values.sum(-1, dtype=np.float64) - 1) > SUM_TOLERANCE)


def _check_values(values: np.ndarray, are_logits: bool, what: str) -> None:
    def refuse(bad: np.ndarray, problem: str) -> None:
        sample, example = np.unravel_index(bad.argmax(), bad.shape)
        require(not bad.any(), f"{what}, at sample {sample}, example {example}, {problem}")

    infinite, improper = np.empty((2, *values.shape[:2]), bool)
    for part, chunk in _chunks(values):
        with np.errstate(invalid="ignore"):
            infinite[:, part], improper[:, part] = ~np.isfinite(chunk.max(-1)), _improper(chunk)
    refuse(infinite, "has NaN or an infinity. Compute it again.")
    if not are_logits:
        refuse(
            improper,
            "is not a distribution over the last axis. If the numbers are logits, name them `logits`.",
        )
    elif not improper.any():
        notify(f"{what} sums to 1 like probabilities, but is read as logits. If it is not, name it `probs`.")


def _checked_labels(labels: np.ndarray, values: np.ndarray, path: Path | str) -> np.ndarray:
    what = f"{path} has predictions of shape {list(values.shape)} = [samples, examples, classes]; `labels`"
    labels = as_labels(labels, values.shape[1], what)
    require(
        labels.ndim == 1
        and labels.dtype.kind == "i"
        and labels.min() >= 0
        and labels.max() < values.shape[2],
        f"{path}: `labels` must be class indices from 0 to {values.shape[2] - 1}, "
        f"but has {listed(np.unique(labels))}.",
    )
    return labels
