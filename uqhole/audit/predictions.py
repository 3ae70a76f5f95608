"""Reading and checking predictions that another tool made."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uqhole.data.readers.arrays import as_labels, named_arrays
from uqhole.data.readers.held import as_array
from uqhole.errors import listed, notify, require
from uqhole.metrics.panel import panel_of
from uqhole.metrics.scoreboard import to_keep
from uqhole.metrics.uncertainty import Scores, classification_scores

CHUNK_VALUES = 4_000_000
SUM_TOLERANCE = 0.02  # float16, or a few printed digits


@dataclass(frozen=True)
class Predictions:
    """One file's logits or probabilities, [samples, examples, classes], and its labels if it has any."""

    path: Path | str
    values: np.ndarray
    are_logits: bool
    labels: np.ndarray | None

    @classmethod
    def read(cls, source: Any, labelled: bool, name: str = "The test set") -> "Predictions":
        """From a file, or from what it would hold, which messages call ``name``."""
        path: Path | str = name
        if isinstance(source, str | Path):
            path = source = Path(source).expanduser()
            require(source.is_file(), f"There is no file {path}. Check the path.")
        else:
            source = _by_name(source, name)
        arrays, names = named_arrays(source, ["logits", "probs", "labels"])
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
        _check_values(values, kinds == ["logits"], what)
        labels = _checked_labels(arrays["labels"], values, path) if labelled and "labels" in arrays else None
        return cls(path, values, kinds == ["logits"], labels)

    def panel(self) -> Scores:
        panel = panel_of(self.values)
        return panel if self.are_logits else panel | {"samples": panel["samples"].double().log()}

    def scores(self) -> Scores:
        samples, examples, classes = self.values.shape
        step = max(CHUNK_VALUES // (samples * classes), 1)
        parts = []
        for start in range(0, examples, step):
            values = torch.from_numpy(self.values[:, start : start + step].astype(np.float64))
            labels = None if self.labels is None else torch.from_numpy(self.labels[start : start + step])
            parts.append(to_keep(classification_scores(values if self.are_logits else values.log(), labels)))
        scores = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        if "nll" in scores and (impossible := scores["nll"] >= 1e300).any():
            notify(f"{self.path} gives a true label a probability of 0, so it has no NLL. Save logits.")
            scores["nll"][impossible] = math.nan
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
    kind = "logits" if _improper(values).any() else "probs"
    notify(f"{name} is read as `{kind}`. To choose, give {{'logits': array}} or {{'probs': array}}.")
    return {kind: values} | ({"labels": as_array(source[1])} if paired else {})


def _improper(values: np.ndarray) -> np.ndarray:
    return (values.min(-1) < 0) | (abs(values.sum(-1, dtype=np.float64) - 1) > SUM_TOLERANCE)


def _check_values(values: np.ndarray, are_logits: bool, what: str) -> None:
    def refuse(bad: np.ndarray, problem: str) -> None:
        sample, example = np.unravel_index(bad.argmax(), bad.shape)
        require(not bad.any(), f"{what}, at sample {sample}, example {example}, {problem}")

    refuse(~np.isfinite(values.max(-1)), "has NaN or an infinity. Compute it again.")
    improper = _improper(values)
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
        labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < values.shape[2],
        f"{path}: `labels` must be class indices from 0 to {values.shape[2] - 1}, "
        f"but has {listed(np.unique(labels))}.",
    )
    return labels
