"""A network's inputs as users hold them, in batches with any labels."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from uqhole.core.batch import CHUNK, LABEL_KEYS, require_pair
from uqhole.core.inputs import Inputs, in_chunks, leaves
from uqhole.data.tables.frames import as_frame, is_frame
from uqhole.errors import require

BATCH_VALUES = 2**21
DATASET_BATCH = 64


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values
    array = np.asarray(as_frame(values) if is_frame(values) else values)
    array = np.array(array.tolist()) if array.dtype.hasobject else array
    require(
        array.dtype.kind in "biuf", "A network takes numbers. Prepare the inputs as you did for its training."
    )
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | pd.Series) or is_frame(value)


def _tree(x: Any) -> Inputs:
    """Lists of numbers are arrays, and other lists hold several inputs."""
    if isinstance(x, Mapping):
        return {key: _tree(part) for key, part in x.items()}
    is_several = isinstance(x, tuple | list) and x and (_is_array(x[0]) or isinstance(x[0], Mapping))
    return tuple(map(_tree, x)) if is_several else _tensor(x)


def split_batch(batch: Any) -> tuple[Inputs, Tensor | None]:
    """Of ``x``, ``(x,)``, ``(x, y)``, or a dictionary that may have its labels under a usual key."""
    if isinstance(batch, Mapping):
        key = next((key for key in LABEL_KEYS if key in batch), None)
        return _tree({k: v for k, v in batch.items() if k != key}), None if key is None else _tensor(
            batch[key]
        )
    if isinstance(batch, tuple | list) and batch and not np.isscalar(batch[0]):
        require_pair(len(batch), "A batch", "Group the inputs as ((a, b), y)")
        return _tree(batch[0]), _tensor(batch[1]) if len(batch) > 1 else None
    return _tensor(batch), None


def batches_of(data: Any, axes: int | None, is_tuple: bool) -> Iterator[tuple[Inputs, Tensor | None]]:
    """``axes`` are those of a batch of the model's one input, if known.

    ``is_tuple`` says that it has several.
    """
    require(not isinstance(data, str | Path), "A network takes a DataLoader or arrays, and not a path.")
    if isinstance(data, Dataset):
        data = DataLoader(data, DATASET_BATCH)
    if (
        isinstance(data, list)
        and data
        and (np.isscalar(data[0]) or (isinstance(data[0], list) and not _is_array(data[0][0])))
    ):
        data = _tensor(data)
    elif (
        isinstance(data, list) and data and _is_array(data[0]) and axes == data[0].ndim + 1
    ):  # of single inputs
        data = torch.stack(list(map(_tensor, data)))
    if not (_is_array(data) or isinstance(data, Mapping | tuple)):
        require(
            isinstance(data, Iterable),
            f"A network takes a DataLoader or arrays, not a {type(data).__name__}.",
        )
        yield from map(split_batch, data)
        return
    is_inputs = is_tuple and isinstance(data, tuple) and _is_array(data[0])
    x, y = (_tree(data), None) if is_inputs else split_batch(data)
    if isinstance(x, Tensor) and axes == x.dim() + 1:
        x = x[None]
    counts = {len(part) if part.dim() else 0 for part in leaves(x) + ([] if y is None else [y])}
    require(
        len(counts) == 1 and 0 not in counts,
        f"The arrays must have one number of rows, not {sorted(counts)}.",
    )
    size = min(max(BATCH_VALUES // sum(part[0].numel() for part in leaves(x)), 8), CHUNK)
    for place, part in enumerate(in_chunks(x, size)):
        yield part, None if y is None else y[place * size : (place + 1) * size]
