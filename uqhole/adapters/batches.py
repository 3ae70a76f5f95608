"""Reading a network's inputs, as users hold them, in batches with any labels."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from uqhole.core.batch import LABEL_KEYS, require_pair
from uqhole.core.description import CHUNK
from uqhole.core.inputs import Inputs, in_chunks, leaves, tensors_in
from uqhole.data.readers.in_memory import as_array
from uqhole.data.tables.frames import as_frame, is_frame
from uqhole.errors import require

BATCH_VALUES = 2**21
DATASET_BATCH = 64
TELLING_ROWS = 200  # whose labels show what a network's outputs mean

Labelled = tuple[Inputs, Tensor | None]
"""A batch's inputs, and any labels."""


def _array(values: Any) -> np.ndarray:
    array = as_array(as_frame(values) if is_frame(values) else values)
    return np.array(array.tolist()) if array.dtype.hasobject else array


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    array = _array(values)
    require(
        array.dtype.kind in "biuf", "A network takes numbers. Prepare the inputs as you did for its training."
    )
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | pd.Series) or is_frame(value) or sparse.issparse(value)


def _is_object(value: Any) -> bool:
    """Say whether it is a batch of a library's own class, such as PyTorch Geometric's."""
    return hasattr(value, "to") and not (_is_array(value) or isinstance(value, Mapping))


def _tree(x: Any) -> Inputs:
    """Turn arrays and lists of numbers into tensors. Texts and objects stay as they are."""
    if isinstance(x, Mapping):
        return {key: _tree(part) for key, part in x.items()}
    first = x[0] if isinstance(x, tuple | list) and x else x
    if x is None or _is_object(x) or isinstance(first, str):
        return x
    is_several = first is not x and (_is_array(first) or _is_object(first) or isinstance(first, Mapping))
    return tuple(map(_tree, x)) if is_several else _tensor(x)


def row_count(x: Inputs) -> int | None:
    """Return the number of rows that the inputs' tensors share, if they do."""
    counts = {len(part) if part.dim() else None for part in tensors_in(x)}
    return counts.pop() if len(counts) == 1 else None


def _split(batch: Any) -> Labelled:
    """Split ``x``, ``(x,)``, ``(x, y)``, or a dictionary or an object with labels under a usual name."""
    x: Inputs
    if isinstance(batch, Mapping):
        key = next((key for key in LABEL_KEYS if key in batch), None)
        x, y = {name: part for name, part in batch.items() if name != key}, batch.get(key)
    elif isinstance(batch, tuple | list) and batch and not np.isscalar(batch[0]):
        require_pair(len(batch), "A batch", "Group the inputs as ((a, b), y)")
        x, y = (*batch, None)[:2]
    else:
        x, y = (batch, getattr(batch, "y", None)) if _is_object(batch) else (_tensor(batch), None)
    return _tree(x), None if y is None else _tensor(y)


def _collated(examples: Iterable[Any]) -> Iterator[Any]:
    """Batch consecutive examples of one shape, since images and texts differ in size."""
    for shapes, alike in groupby(examples, lambda own: [getattr(part, "shape", ()) for part in leaves(own)]):
        size = min(max(BATCH_VALUES // sum(map(math.prod, shapes)), 1), DATASET_BATCH)
        while group := list(islice(alike, size)):
            yield default_collate(group)


def batches_of(data: Any, axes: int | None, is_tuple: bool, has_rows: bool) -> Iterator[Labelled]:
    """Go through a loader, a Dataset or arrays in batches.

    ``axes`` are those of a batch of the network's one input, if known, and ``is_tuple`` says that it takes
    several. Arrays are cut into batches only if the network ``has_rows``.
    """
    require(not isinstance(data, str | Path), "A network takes a DataLoader or arrays, and not a path.")
    if isinstance(data, Dataset):
        data = _collated(DataLoader(data, 1, collate_fn=itemgetter(0)))
    first = data[0] if isinstance(data, list) and data else None
    if np.isscalar(first) or (isinstance(first, list) and not _is_array(first[0])):
        data = _tensor(data)
    elif first is not None and _is_array(first) and axes == first.ndim + 1:  # a list of single inputs
        data = _collated(map(_tensor, data))
    if not (_is_array(data) or _is_object(data) or isinstance(data, Mapping | tuple)):
        kind = type(data).__name__
        require(isinstance(data, Iterable), f"A network takes a DataLoader or arrays, not a {kind}.")
        yield from map(_split, data)
        return
    is_inputs = is_tuple and isinstance(data, tuple) and _is_array(data[0])
    x, y = (_tree(data), None) if is_inputs else _split(data)
    if isinstance(x, Tensor) and axes == x.dim() + 1:
        x = x[None]
    if not (has_rows and can_be_cut(x)):
        yield x, y
        return
    counts = {len(part) if part.dim() else 0 for part in tensors_in((x, y))}
    require(
        len(counts) == 1 and 0 not in counts,
        f"The arrays must have one number of rows, not {sorted(counts)}.",
    )
    size = min(max(BATCH_VALUES // sum(part[0].numel() for part in leaves(x)), 1), CHUNK)
    for index, part in enumerate(in_chunks(x, size)):
        yield part, None if y is None else y[index * size : (index + 1) * size]


def can_be_cut(x: Inputs) -> bool:
    return row_count(x) is not None and len(leaves(x)) == len(tensors_in(x))


def first_batches(batches: Iterator[Labelled], y: Any, classes: Any) -> tuple[list[Labelled], Tensor | None]:
    """Take the first batches, and return them with ``y`` or their own labels as numbers [rows, targets]."""
    require(not isinstance(y, str), "For a network, give the labels themselves, and x without their column.")
    head: list[Labelled] = []
    for batch in batches:
        head.append(batch)
        if sum(row_count(x) or 1 if own is None else len(own) for x, own in head) >= TELLING_ROWS:
            break
    own = [labels for _, labels in head if labels is not None]
    if y is None and not own:
        return head, None
    if y is None:  # labels for each token differ in length from batch to batch
        y = torch.cat([part for part in own if part.shape[1:] == own[0].shape[1:]])
    labels = np.atleast_1d(_array(y))
    if classes and labels.ndim == 1 and (labels.dtype.kind not in "biuf" or np.isin(labels, classes).all()):
        labels = pd.Index(classes).get_indexer(pd.Index(labels))
    require(
        labels.dtype.kind in "biuf",
        "The labels are names. Give `classes`: those names in the outputs' order.",
    )
    return head, torch.tensor(labels.astype(float)).reshape(len(labels), -1).nan_to_num()
