"""Finds input columns that give the target away, on which a model scores well and is of no use."""

import numpy as np
import pandas as pd

from uqhole.data.module import DataModule
from uqhole.data.subsets import capped

MOST_ROWS, MOST_TERMS = 3000, 4
NEARLY_ALL = 0.995
FEW_MISSES, FEWEST_TO_MISS = 0.15, 20  # of the rows that guessing the commonest class gets wrong
EXACT = 1e-4  # the share of a quantity's variance that a sum of columns leaves


def _tells_classes(column: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether the row with the next value nearly always has the same class, in every class."""
    order = np.argsort(column, kind="stable")  # the rows come in a random order, and so do ties
    ordered, borders = labels[order], np.diff(column[order]) != 0
    classes = np.unique(labels)
    changes = ordered[1:] != ordered[:-1]
    allowed = min(len(classes) - 1, (changes & borders).sum())  # where one class must give way to the next
    rarest = np.unique(labels, return_counts=True)[1].min()
    return rarest >= 5 and changes.sum() - allowed <= (1 - NEARLY_ALL) * len(classes) * rarest


def _misses(column: np.ndarray, labels: np.ndarray) -> int:
    """Count the rows whose class is that of under half of the six rows with the nearest values."""
    ordered = labels[np.argsort(column, kind="stable")]
    return int((sum(ordered == np.roll(ordered, lag) for lag in (-3, -2, -1, 1, 2, 3)) < np.array(3)).sum())


def _nearly_telling(x: np.ndarray, gaps: np.ndarray, numbers: int, labels: np.ndarray) -> set[int]:
    """Find the columns whose values or ``gaps`` [rows, columns] alone give nearly every row's class.

    A measurement must also be far ahead of every other column, as honest ones that strong come in families.
    """
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if (guessed_wrong := len(labels) - counts.max()) < FEWEST_TO_MISS:
        return set()
    by_value, by_gap = (np.array([_misses(column, labels) for column in part.T]) for part in (x, gaps))
    is_measured = [
        index < numbers and len(np.unique(column)) > 2 * len(counts) for index, column in enumerate(x.T)
    ]
    stands_out = 3 * (by_value + 1) < np.sort(by_value)[1]
    misses = np.where(stands_out | ~np.array(is_measured), np.minimum(by_value, by_gap), by_gap)
    return set(np.flatnonzero(misses <= FEW_MISSES * guessed_wrong).tolist())


def _sum_of_few(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Find the fewest columns whose weighted sum is the quantity, if a few give it."""

    def left(columns: list[int]) -> float:
        return float((y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y, rcond=None)[0]).var() / y.var())

    x, y = np.nan_to_num(x - np.nanmean(x, 0)), y - y.mean()
    kept = list(range(x.shape[1]))
    if not y.var() or len(y) < 3 * len(kept) or len(kept) > 200 or left(kept) > EXACT:
        return []
    for column in list(kept):
        if len(kept) > 1 and left(fewer := [other for other in kept if other != column]) <= EXACT:
            kept = fewer
    return kept if len(kept) <= MOST_TERMS and len(kept) < x.shape[1] else []


def leaking_columns(data: DataModule) -> list[str]:
    """Return the titles of the columns that give the target away in a table's training rows."""
    if not (columns := data.preparation.columns) or len(columns.inputs) < 2:
        return []
    some = capped(data.training.train, MOST_ROWS, "", stratify=False)
    order = np.random.default_rng(0).permutation(len(some))
    x, y = some.inputs.numpy()[order], np.asarray(some.labels)[order]
    x, numbers, found = x[:, : len(columns.inputs)], x[:, : len(columns.numeric)], set()
    gaps = np.c_[np.isnan(numbers), x[:, len(columns.numeric) :] == columns.gap_codes]
    for target in y.reshape(len(y), -1).T:
        if data.description.task == "classification":
            found |= _nearly_telling(x, gaps, len(columns.numeric), target)
            filled = np.nan_to_num(x, nan=-1e300)
            found |= {index for index, column in enumerate(filled.T) if _tells_classes(column, target)}
        elif numbers.size:
            ranks = pd.DataFrame(numbers).rank().corrwith(pd.Series(target).rank()).abs()
            found |= {*np.flatnonzero(ranks > 0.9995), *_sum_of_few(numbers, target)}
    return [columns.titles.get(name, name) for name in (columns.inputs[index] for index in sorted(found))]
