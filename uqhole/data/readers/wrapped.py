"""A user's Dataset or LightningDataModule, read once into memory so that its size can be controlled."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from lightning.pytorch import LightningDataModule
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, SubsetRandomSampler

from uqhole.data.examples import Examples
from uqhole.data.readers import limits
from uqhole.data.readers.arrays import as_inputs, as_labels
from uqhole.data.readers.images import to_pixels
from uqhole.errors import require
from uqhole.seeds import seeded

_OVERHEAD = 200  # bytes that Python spends on each example while they are gathered


def _items(source: Any) -> Iterator[Any]:
    """Each example once, in a fixed order where the source has one."""
    if isinstance(source, DataLoader) and not isinstance(source.dataset, IterableDataset):
        # A sampler may be all that keeps the training examples apart from the others.
        chosen = isinstance(source.sampler, SubsetRandomSampler | list | range)
        rows = sorted(map(int, source.sampler)) if chosen else range(len(source.dataset))  # type: ignore[arg-type]
        return (source.dataset[row] for row in rows)
    if isinstance(source, DataLoader):
        return iter(source.dataset)
    if isinstance(source, IterableDataset):
        return iter(source)
    require(
        isinstance(source, Dataset) and isinstance(source, Sized),
        f"data.source gave a {type(source).__name__}. It must be a Dataset with a length, "
        "or give one DataLoader.",
    )
    return (source[row] for row in range(len(source)))


def _array(value: Any) -> np.ndarray:
    if isinstance(value, Image.Image):
        return to_pixels(value)
    return value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)


def _gather(source: Any) -> Examples:
    inputs: list[np.ndarray] = []
    labels = []
    for row, item in enumerate(_items(source)):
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
        as_inputs(np.stack(inputs), "data.source's input"),
        as_labels(np.stack(labels), len(inputs), "data.source's target"),
    )


def read_source(source: Dataset | LightningDataModule) -> dict[str, Examples]:
    """The ``train`` split, and a DataModule's ``test`` split if any. Random transforms are drawn once."""
    with seeded("source"):
        if not isinstance(source, LightningDataModule):
            return {"train": _gather(source)}
        source.prepare_data()
        source.setup("fit")
        splits = {"train": _gather(source.train_dataloader())}
        if type(
            source
        ).test_dataloader is not LightningDataModule.test_dataloader or "test_dataloader" in vars(source):
            source.setup("test")
            splits["test"] = _gather(source.test_dataloader())
        return splits
