"""Applying the evidence that rows depend on each other to a table or an array of features."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch

from uqhole.data.examples import Examples
from uqhole.data.tables.columns import Columns
from uqhole.data.tables.table import Table
from uqhole.metrics.dependence import BLOCKS, Dependence, find_dependence, near_groups, value_groups


def _measured(examples: Examples, columns: Columns | None) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Return the inputs other than dates and text, which of them are numbers, and their names or places."""
    x = np.asarray(examples.inputs)
    if not columns:
        return x, np.ones(len(x.T), bool), list(range(len(x.T)))
    places = {n: p for p, n in enumerate(columns.inputs) if n not in (*columns.dates, *columns.text_names)}
    return x[:, list(places.values())], np.array([name in columns.numeric for name in places]), list(places)


def _codes(values: Any, sort: bool = False) -> np.ndarray:
    codes = pd.factorize(values, sort=sort)[0]
    return np.where(codes < 0, np.nan, codes)


def search(
    examples: Examples, columns: Columns | None, table: Table | None, taken: Collection[str], regresses: bool
) -> Dependence | None:
    """Look among the inputs, and a table's unused columns. Those that are ``taken`` have another role."""
    if not isinstance(examples.inputs, torch.Tensor) or examples.inputs.dim() != 2 or examples.tree:
        return None
    x, is_number, names = _measured(examples, columns)
    inputs, labels = len(names), np.asarray(examples.labels).reshape(len(x), -1)[:, 0]
    if table and columns:
        for name in columns.categories:  # as written, since the inputs pool rare ones
            words = pd.Series(table.words(name, name in columns.exact)).mask(table.is_missing(name))
            x[:, names.index(name)] = _codes(words, sort=True)
        names += sorted(set(table.columns).intersection(columns.unused) - {*taken, *table.opaque})
        x = np.column_stack(
            [x, *(_codes(table.columns[n].mask(table.is_missing(n))) for n in names[inputs:])]
        )
    has_classes = not regresses and labels.dtype.kind != "f" and len(np.unique(labels)) <= len(x) / 5
    found = find_dependence(x, is_number, labels, examples.keys.numpy(), has_classes) if inputs else None
    if not found or found.column is None:
        return found
    name = names[int(found.column)]
    return Dependence(name, found.is_identifier and name not in taken)


def without(name: str, columns: Columns) -> Columns:
    """Take a column out of the inputs, along with its values."""
    lists: Any = {part: [n for n in vars(columns)[part] if n != name] for part in ("numeric", "order")}
    for part in ("categories", "spellings"):
        lists[part] = {n: values for n, values in vars(columns)[part].items() if n != name}
    return replace(columns, **lists, unused=sorted({*columns.unused, name}))


search_once = lru_cache(maxsize=1)(search)  # since a study's runs all read the same examples


def kept_together(
    examples: Examples, columns: Columns | None, found: Dependence, has_classes: bool = False
) -> Examples:
    """Give the examples the groups or the times that the split must respect."""
    x, is_number, _ = _measured(examples, columns)
    if found.radius:
        return replace(examples, groups=near_groups(x[:, is_number], found.radius))
    if found.column is not None:
        return replace(examples, groups=value_groups(x[:, int(found.column)]))
    rows, labels = np.arange(len(x)), np.asarray(examples.labels)
    if has_classes and not np.isin(labels, labels[: len(x) // 2]).all():
        return replace(examples, groups=rows * 2 * BLOCKS // len(x))  # as a class comes too late to train on
    return replace(examples, times=rows.astype(float))


def share_in_groups(train: Examples, other: Examples, columns: Columns | None, found: Dependence) -> float:
    """Return the share of ``other`` rows that are near copies of a training row, or have its identifier."""
    if not (found.radius or found.is_identifier):
        return 0
    inputs = np.vstack([np.asarray(train.inputs), np.asarray(other.inputs)])
    groups: Any = kept_together(Examples(torch.from_numpy(inputs), None), columns, found).groups
    return float(np.isin(groups[len(train) :], groups[: len(train)]).mean())
