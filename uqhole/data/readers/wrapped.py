"""A user's Dataset or LightningDataModule, read once into memory so that its size can be controlled."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from PIL import Image
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    default_collate,
)

from uqhole.data.examples import Examples
from uqhole.data.readers import limits
from uqhole.data.readers.arrays import as_inputs, as_labels
from uqhole.data.readers.images import to_pixels
from uqhole.errors import notify, require
from uqhole.seeds import seeded

_OVERHEAD = 200  # bytes that Python spends on each example while they are gathered


def _drawn_rows(loader: DataLoader) -> tuple[list[int], Tensor | None]:
    """The rows that a loader draws, which may be all that keeps a split apart; and how often, if unevenly."""
    batches: Any = loader.batch_sampler
    sampler: Any = batches.sampler if type(batches) is BatchSampler else batches or loader.sampler
    if type(sampler) in (SequentialSampler, RandomSampler, DistributedSampler):
        whole: Any = sampler.dataset if type(sampler) is DistributedSampler else sampler.data_source
        return list(range(len(whole))), None
    if isinstance(sampler, WeightedRandomSampler):
        rows = sampler.weights.nonzero()[:, 0]
        return rows.tolist(), sampler.weights[rows]
    drawn = [int(row) for each in sampler for row in (each if sampler is batches else [each])]
    if not isinstance(sampler, SubsetRandomSampler | list | range):
        notify(
            f"data.source: its sampler, a {type(sampler).__name__}, is gone through once. Its examples, "
            "and how "
            "often it drew each, are kept, but not its order. For that, use a plain Trainer."
        )
    distinct, counts = torch.tensor(drawn, dtype=torch.long).unique(return_counts=True)
    return distinct.tolist(), counts.double() if len(distinct) < len(drawn) else None


def _items(source: Any) -> tuple[Iterator[Any], Tensor | None]:
    """Each example once, in a fixed order where the source has one; and any weights."""
    if isinstance(source, DataLoader):
        rows, weights = (None, None) if isinstance(source.dataset, IterableDataset) else _drawn_rows(source)
        items = iter(source.dataset) if rows is None else (source.dataset[row] for row in rows)
        if source.batch_sampler is not None and source.collate_fn is not default_collate:
            batch = source.collate_fn(list(items))  # all at once, so that any padding is the same
            require(
                isinstance(batch, tuple | list),
                "data.source: its collate_fn must give a pair (inputs, targets).",
            )
            items = zip(*batch[:2], strict=True)
        return items, weights
    if isinstance(source, IterableDataset):
        return iter(source), None
    require(
        isinstance(source, Dataset) and isinstance(source, Sized),
        f"data.source gave a {type(source).__name__}. It must be a Dataset with a length, "
        "or give one DataLoader.",
    )
    return (source[row] for row in range(len(source))), None


def _array(value: Any) -> np.ndarray:
    if isinstance(value, Image.Image):
        return to_pixels(value)
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def _gather(source: Any, sequences: bool | None) -> Examples:
    inputs: list[np.ndarray] = []
    labels, (items, weights) = [], _items(source)
    for row, item in enumerate(items):
        require(
            isinstance(item, tuple | list) and len(item) >= 2,
            f"data.source: example {row} is a {type(item).__name__}, but must be a pair (input, target).",
        )
        x = _array(item[0])
        require(
            not inputs or x.shape == inputs[0].shape,
            f"data.source: example {row} has the shape {list(x.shape)}, unlike the first. "
            "Resize them all alike.",
        )
        count = len(source) if isinstance(source, Dataset) and isinstance(source, Sized) else row + 1
        limits.check_bytes(count * (x.nbytes + _OVERHEAD), "data.source")
        inputs.append(x)
        labels.append(_array(item[1]))
    require(inputs, "data.source has no examples.")
    return Examples(
        as_inputs(np.stack(inputs), "data.source's input", sequences),
        as_labels(np.stack(labels), len(inputs), "data.source's target"),
        weights=weights,
    )


def _defines(module: LightningDataModule, hook: str) -> bool:
    return hook in vars(module) or getattr(type(module), hook) is not getattr(LightningDataModule, hook)


def read_source(source: Dataset | LightningDataModule, sequences: bool | None) -> dict[str, Examples]:
    """The ``train`` split, and any ``val`` and ``test`` of a DataModule. Random transforms are drawn once."""
    with seeded("source"):
        if not isinstance(source, LightningDataModule):
            return {"train": _gather(source, sequences)}
        if hooks := [
            h for h in ("on_before_batch_transfer", "on_after_batch_transfer") if _defines(source, h)
        ]:
            notify(
                f"data.source: its {hooks[0]} is not called. Move that work to the Dataset, "
                "or use a plain Trainer."
            )
        source.prepare_data()
        source.setup("fit")
        splits = {"train": _gather(source.train_dataloader(), sequences)}
        with seeded("validation"):
            if _defines(source, "val_dataloader") and (loader := source.val_dataloader()) not in (None, []):
                splits["val"] = _gather(loader[0] if isinstance(loader, list) else loader, bool(sequences))
        if _defines(source, "test_dataloader"):
            source.setup("test")
            splits["test"] = _gather(source.test_dataloader(), bool(sequences))
        return splits
