"""Labels: matching them across files, and telling classes from quantities."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from uqhole.description import Task
from uqhole.errors import UserError, require
from uqhole.text import fold

FEW_CLASSES = 20


def label_key(label: Any) -> str:
    """The same for "Benign" and " benign", and for 1, 1.0 and "1"."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return fold(label)


def positions(labels: np.ndarray, among: Iterable[Any]) -> np.ndarray:
    """Each label's place among these, or −1."""
    places = {label_key(label): place for place, label in enumerate(among)}
    distinct, which = np.unique(labels, return_inverse=True)
    return np.array([places.get(label_key(label), -1) for label in distinct.tolist()], dtype=np.int64)[which]


def unify(labels: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, and each text label in its commonest spelling."""
    if labels.dtype.kind in "USO":
        spelt = pd.Series(labels.astype(str), dtype=object)
        spellings = spelt.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
        commonest = {fold(spelling): spelling.strip() for spelling in spellings[::-1]}
        return spelt.map({spelling: commonest[fold(spelling)] for spelling in spellings}).to_numpy(str)
    whole = labels.dtype.kind != "f" or bool((labels == labels.round()).all() and abs(labels).max() < 2**53)
    return labels.astype(np.int64 if whole else np.float64)


def task_of(labels: np.ndarray, chosen: Task | None, source: str) -> Task:
    """Text is classes and fractions are quantities. Whole numbers are classes only where that is plain."""
    if labels.dtype.kind == "U":
        require(
            chosen != "regression", f"Regression needs numbers, but {source} has the target {labels[0]!r}."
        )
        return "classification"
    if chosen or labels.dtype.kind == "f":
        return chosen or "regression"
    distinct = np.unique(labels)
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct) <= len(labels) / 5
    if len(distinct) <= FEW_CLASSES or numbered:
        return "classification"
    raise UserError(
        f"The target of {source} has {len(distinct):,} different whole numbers, which could be classes or "
        "a quantity. Set data.task to classification or regression."
    )
