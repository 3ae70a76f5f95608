"""Labels: matching them across files, and telling classes from quantities."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from uqhole.core.description import Task
from uqhole.core.text import fold, tidy
from uqhole.errors import UserError, listed, notify, require

FEW_CLASSES = 20
TRUTHS = {"false": 0, "true": 1}


def label_key(label: Any) -> str:
    """Give a key that is the same for "Benign" and " benign", and for 1, 1.0, "1" and True."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(TRUTHS.get(fold(label), fold(label)))


def positions(labels: np.ndarray, among: Iterable[Any]) -> np.ndarray:
    """Find each label's index among these, or −1. The very same spelling comes first."""
    among = list(among)
    alike, same = ({key(label): place for place, label in enumerate(among)} for key in (label_key, str))
    distinct, which = np.unique(labels, return_inverse=True)
    places = [same.get(str(label), alike.get(label_key(label), -1)) for label in distinct.tolist()]
    return np.array(places, dtype=np.int64)[which]


def unify(labels: np.ndarray) -> np.ndarray:
    """Turn whole numbers into integers, and strip the spaces from text."""
    if labels.dtype.kind == "b":
        return labels
    if labels.dtype.kind in "USO":
        return np.strings.strip(labels.astype(str))
    whole = labels.dtype.kind != "f" or bool((labels == labels.round()).all() and abs(labels).max() < 2**53)
    return labels.astype(np.int64 if whole else np.float64)


def one_spelling(labels: np.ndarray, source: str, case_sensitive: bool | None) -> np.ndarray:
    """Give each text label its commonest spelling, unless letter case tells labels apart."""
    written = pd.Series(labels, dtype=object)
    spellings = written.value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    if case_counts(spellings, f"{source}: the target", case_sensitive):
        return labels
    commonest = {fold(spelling): spelling for spelling in spellings[::-1]}
    return written.map({spelling: commonest[fold(spelling)] for spelling in spellings}).to_numpy(str)


def _is_code(spellings: list[str]) -> bool:
    """Tell whether spellings are codes, such as Aa or AaBb, and not a word in one of the usual cases."""
    word = fold(spellings[0])
    odd = any(not (each.islower() or each.isupper() or each.istitle()) for each in spellings)
    return (len(word) <= 2 and word not in ("no", "ok")) or (len(word) <= 4 and (odd or len(set(word)) == 1))


def case_counts(spellings: Iterable[str], where: str, chosen: bool | None) -> bool:
    """Tell whether letter case separates these values. By default it does so for short codes."""
    alike: dict[str, set[str]] = {}
    for spelling in spellings:
        alike.setdefault(fold(spelling), set()).add(tidy(spelling))
    groups = sorted(sorted(each) for each in alike.values() if len(each) > 1)
    if chosen is not None or not groups:
        return bool(chosen)
    if codes := list(filter(_is_code, groups)):
        found = f"{listed(codes[0])}, which stay apart. To merge them, set data.case_sensitive false"
    else:
        found = f"{listed(groups[0])}, which count as one. To keep them apart, set data.case_sensitive"
    notify(f"{where} has {found}.")
    return bool(codes)


def task_of(labels: np.ndarray, chosen: Task | None, source: str) -> Task:
    """Infer the task: text is classes, fractions are quantities, and whole numbers may be either."""
    if labels.ndim > 1:
        are_labels = bool(np.isin(labels, (0, 1)).all())
        require(
            are_labels or chosen != "classification",
            f"{source} has several targets, which must be quantities, or labels that are each 0 or 1. For "
            "several sets of classes, fit a model for each.",
        )
        return chosen or ("classification" if are_labels else "regression")
    if labels.dtype.kind == "U":
        require(
            chosen != "regression", f"Regression needs numbers, but {source} has the target {labels[0]!r}."
        )
        return "classification"
    if chosen or labels.dtype.kind in "fb":
        return chosen or ("regression" if labels.dtype.kind == "f" else "classification")
    distinct = np.unique(labels)
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct) <= len(labels) / 5
    if len(distinct) <= FEW_CLASSES or numbered:
        return "classification"
    raise UserError(
        f"The target of {source} has {len(distinct):,} different whole numbers, which could be classes or "
        "a quantity. Set data.task to classification or regression."
    )
