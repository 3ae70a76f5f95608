"""A user's Dataset or LightningDataModule, as examples whose number can be controlled."""

import math
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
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

from uqhole.core.batch import BATCH_HOOKS, LABEL_KEYS
from uqhole.core.inputs import Inputs
from uqhole.core.seeds import seeded
from uqhole.data.examples import Examples
from uqhole.data.lazy import Streaming
from uqhole.data.readers import limits
from uqhole.data.readers.arrays import as_inputs, as_labels
from uqhole.data.readers.items import INPUT, PROBES, TARGET, pair_of, randomness, stream
from uqhole.data.trees import Tree
from uqhole.errors import UserError, listed, notify, require

_OVERHEAD = 200  # bytes that Python spends on each example while they are gathered


def _drawn_rows(loader: DataLoader) -> tuple[list[int], Tensor | None]:
    """Find the rows that a loader draws, which may define a split, and how often if that is uneven."""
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
            f"data.source: its sampler, a {type(sampler).__name__}, is gone through once. Its examples, and "
            "how often it drew each, are kept, but not its order. For that, use a plain Trainer."
        )
    distinct, counts = torch.tensor(drawn, dtype=torch.long).unique(return_counts=True)
    return distinct.tolist(), counts.double() if len(distinct) < len(drawn) else None


def _collated(collate: Callable[[list[Any]], Any] | None, items: Iterable[Any]) -> Iterable[Any]:
    """Pass the items through any ``collate`` all at once, so that any padding is the same."""
    if collate is None:
        return items
    batch = collate(list(items))
    require(
        isinstance(batch, tuple | list), "data.source: its collate_fn must give a pair (inputs, targets)."
    )
    return zip(*batch, strict=True)


def _collated_alone(collate: Callable[[list[Any]], Any] | None, dataset: Any, row: int) -> Any:
    return next(iter(_collated(collate, [dataset[row]])))


def _gather(items: Iterable[Any], count: int, sequences: bool | None) -> Examples:
    """Read items into memory. ``count`` is the number to come, or 0 if that is not known."""
    inputs: list[np.ndarray] = []
    labels = []
    for row, item in enumerate(items):
        x, y = pair_of(item, row, inputs[0].shape if inputs else None)
        advice = "Set data.stream to true." if count else "Give it a length and rows, so that it is streamed."
        limits.check_bytes(max(count, row + 1) * (x.nbytes + _OVERHEAD), "data.source", advice)
        inputs.append(x)
        labels.append(y)
    require(inputs, "data.source has no examples.")
    return Examples(
        as_inputs(np.stack(inputs), INPUT, sequences), as_labels(np.stack(labels), len(inputs), TARGET)
    )


def _refuse_fresh_draws(examples: Examples, again: Iterable[Any], sequences: bool | None) -> None:
    """Refuse a stream whose second pass has new examples, since it will be read only once."""
    if not (some := list(islice(again, PROBES))):
        return
    require(
        torch.isin(_gather(some, 0, bool(sequences)).keys, examples.keys).all(),
        "data.source is an IterableDataset that gives other inputs on each pass, and it would be read only "
        "once. Give it a length and rows, or use a plain Trainer. To train on one pass, set data.stream to "
        "false.",
    )


def _as_tree(item: Any, collate: Callable[[list[Any]], Any] | None) -> tuple[Inputs, Tensor] | None:
    """Give an example's tree of input tensors and its target, or None if the input is one tensor."""
    item = collate([item]) if collate else item
    if isinstance(item, Mapping):
        key = next((key for key in LABEL_KEYS if key in item), None)
        require(
            key,
            "data.source: an example is a dictionary, "
            f"and must hold its target under one of {listed(LABEL_KEYS)}.",
        )
        item = {name: part for name, part in item.items() if name != key}, item[key]
    x = item[0] if isinstance(item, tuple | list) and len(item) == 2 else None
    are_arrays = isinstance(x, tuple | list) and x and all(isinstance(p, Tensor | np.ndarray) for p in x)
    if not (isinstance(x, Mapping) or are_arrays):
        return None

    def tensors(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {name: tensors(inner) for name, inner in part.items()}
        if (
            isinstance(part, tuple | list)
            and part
            and not (np.isscalar(part[0]) or isinstance(part[0], list))
        ):
            return tuple(map(tensors, part))
        if isinstance(part, str):
            raise UserError("data.source: an input holds text. Tokenize it, and remove the text.")
        return torch.as_tensor(part)[0] if collate else torch.as_tensor(part)

    return tensors(x), torch.as_tensor(item[1]).squeeze(0)


def _packed(splits: dict[str, Any]) -> dict[str, Examples]:
    """Pack each input that is a tree of tensors into a row, with one layout for all splits."""
    if not isinstance(splits["train"], list):
        return splits
    tree = Tree.of([x for pairs in splits.values() for x, _ in pairs])
    limits.check_bytes(8 * sum(map(len, splits.values())) * sum(map(math.prod, tree.shapes)), "data.source")
    packed = {}
    for name, pairs in splits.items():
        inputs, targets = zip(*pairs, strict=True)
        x, labels = tree.pack(inputs), as_labels(np.stack(targets), len(pairs), TARGET)
        packed[name] = Examples(x, labels, categorical=x.shape[1], tree=tree)
    return packed


def _read(source: Any, split: str, sequences: bool | None, streaming: Streaming) -> Any:
    """Read each example once, in a fixed order where the source has one."""
    loader = source if isinstance(source, DataLoader) else None
    dataset = source.dataset if loader is not None else source
    collates = loader is not None and loader.batch_sampler is not None
    collate = source.collate_fn if collates and source.collate_fn is not default_collate else None
    if isinstance(dataset, IterableDataset):
        examples = _gather(_collated(collate, dataset), 0, sequences)
        if split == "train" and streaming.stream is None:
            _refuse_fresh_draws(examples, _collated(collate, dataset), sequences)
        return examples
    require(
        loader is not None or (isinstance(source, Dataset) and isinstance(source, Sized)),
        f"data.source gave a {type(source).__name__}. It must be a Dataset with a length, "
        "or give one DataLoader.",
    )
    rows, weights = (list(range(len(source))), None) if loader is None else _drawn_rows(loader)
    require(rows, "data.source has no examples.")
    first, after = dataset[rows[0]], torch.get_rng_state()
    if _as_tree(first, collate):
        require(
            weights is None, "data.source has several inputs and a weighted sampler. Use a plain Trainer."
        )
        return [_as_tree(dataset[row], collate) for row in rows]
    x, _ = pair_of(next(iter(_collated(collate, [first]))), 0, None)
    torch.set_rng_state(after)
    item = partial(_collated_alone, collate, dataset)
    redraws = split == "train" and streaming.stream is None and any(randomness(item, rows))
    if redraws or streaming.applies(len(rows) * x.nbytes):
        workers = None if loader is None else loader.num_workers
        return replace(stream(dataset, item, rows, x, split, sequences, streaming, workers), weights=weights)
    items = chain([first], (dataset[row] for row in rows[1:]))
    return replace(_gather(_collated(collate, items), len(rows), sequences), weights=weights)


def _defines(module: LightningDataModule, hook: str) -> bool:
    """Tell whether a module has its own hook. Lightning's ``is_overridden`` fails on a partial of a class."""
    return hook in vars(module) or getattr(type(module), hook) is not getattr(LightningDataModule, hook)


def read_source(
    source: Dataset | LightningDataModule, sequences: bool | None, streaming: Streaming
) -> dict[str, Examples]:
    """Read the ``train`` split, and any ``val`` and ``test`` of a DataModule."""
    with seeded("source"):
        if not isinstance(source, LightningDataModule):
            return _packed({"train": _read(source, "train", sequences, streaming)})
        for hook in BATCH_HOOKS:
            require(
                not _defines(source, hook),
                f"data.source has an {hook}, which uqhole cannot call, as it makes its own batches. "
                "Move that work to the Dataset, or use a plain Trainer.",
            )
        source.prepare_data()
        source.setup("fit")
        splits = {"train": _read(source.train_dataloader(), "train", sequences, streaming)}
        with seeded("validation"):
            if _defines(source, "val_dataloader") and (val := source.val_dataloader()) not in (None, []):
                val = val[0] if isinstance(val, list) else val
                splits["val"] = _read(val, "val", bool(sequences), streaming)
        if _defines(source, "test_dataloader"):
            source.setup("test")
            splits["test"] = _read(source.test_dataloader(), "test", bool(sequences), streaming)
        return _packed(splits)
