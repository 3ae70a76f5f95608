"""A user's own DataLoader of ``(x, y)``, as the batches and the training set that methods work with."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.overrides.distributed import UnrepeatedDistributedSampler
from lightning.pytorch.utilities.data import sized_len
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    WeightedRandomSampler,
)

from uqhole.core.batch import LABEL_KEYS, Batch, BatchPlan, Pairs, TrainingSet, require_pair
from uqhole.core.description import DataDescription, Task, form_of, is_nonnegative
from uqhole.core.inputs import Inputs, leaves, magnitudes, placed, rows_in
from uqhole.core.seeds import seeded
from uqhole.errors import notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.categorical import are_probabilities

FEW_CLASSES = 20
PROBES = 8  # draws of one example, of which a random flip changes about half


@dataclass(frozen=True)
class Given:
    """Holds what the user said of the data. The rest is read from it."""

    shape: tuple[int, ...] | None = None
    classes: int | None = None
    task: str | None = None

    def check(self, found: DataDescription) -> None:
        actual = {
            "shape": found.shape if found.dtypes else tuple(found.shape),
            "classes": found.outputs,
            "task": found.task,
        }
        for name, value in vars(self).items():
            require(
                value in (None, actual[name]),
                f"model.{name} is {value}, but the data's is {actual[name]}. Correct it, or leave it out.",
            )

    def describe(self, form: dict[str, Any], y: Tensor, size: int, several: bool = False) -> DataDescription:
        """Describe the data. Rows of ``y`` that sum to 1 are classes, unless it has ``several`` targets."""
        if y.dim() > 2:
            task = self.task or (
                "regression" if y.is_floating_point() and not self.classes else "classification"
            )
            found = DataDescription(form["shape"], 0, size, None, task, elements="pixels")
            outputs, scale = LIKELIHOODS[found.kind].describe(y, self.classes)
            return replace(found, outputs=outputs, target_scale=scale)
        require(y.isfinite().all(), "The training targets have NaN or an infinity. Remove those examples.")
        task = self.task or ("classification" if self.classes else _task_of(y))
        several = y.dim() > 1 and (several or task == "regression" or not are_probabilities(y))
        names = [str(index) for index in range(y.shape[1])] if several else None
        found = DataDescription(form["shape"], 0, size, None, task, form["dtypes"], names)
        outputs, scale = LIKELIHOODS[found.kind].describe(y, self.classes)
        return replace(
            found, outputs=outputs, target_scale=scale, nonnegative=bool(scale) and is_nonnegative(y)
        )


def _as_pair(batch: Any) -> Any:
    """Split a dictionary that holds its labels under a usual key, as a tokenizer's batches do."""
    key = next((key for key in LABEL_KEYS if key in batch), None) if isinstance(batch, Mapping) else None
    return ({name: part for name, part in batch.items() if name != key}, batch[key]) if key else batch


def inputs_of(batch: Any) -> Inputs:
    batch = _as_pair(batch)
    x: Any = batch[0] if isinstance(batch, tuple | list) and batch else batch
    parts = leaves(x)
    odd = next((part for part in parts if not (isinstance(part, Tensor) and part.dim())), x)
    require(
        parts and all(isinstance(part, Tensor) and part.dim() for part in parts),
        f"A batch must be a pair of tensors (x, y), not a {type(odd).__name__}. Give the loader a "
        "collate_fn.",
    )
    require_pair(
        len(batch) if isinstance(batch, tuple | list) else 1, "A batch", "Group the inputs as ((a, b), y)"
    )
    return x[:, None] if isinstance(x, Tensor) and x.dim() == 1 else x


def pair_of(batch: Any) -> tuple[Inputs, Tensor]:
    x = inputs_of(batch := _as_pair(batch))
    rows = rows_in(x)
    require(
        isinstance(batch, tuple | list) and len(batch) > 1 and isinstance(batch[1], Tensor),
        "A batch must be a pair of tensors (x, y), where y has class indices or numbers to predict.",
    )
    y = batch[1][:, 0] if batch[1].dim() > 3 and batch[1].shape[1] == 1 else batch[1]
    require(
        isinstance(x, Tensor) or len(set(map(len, leaves(x)))) == 1,
        "The inputs' tensors differ in their number of rows, as a batch of graphs does. A method cannot "
        "train on those. Train the network yourself, and give it to uqhole.mend.",
    )
    require(
        y.dim()
        and len(y) == rows
        and (y.dim() < 3 or (isinstance(x, Tensor) and y.shape[1:] == x.shape[2:])),
        f"y has the shape {list(y.shape)}, but must be [{rows}], [{rows}, targets], or masks of the images' "
        f"size, [{rows}, height, width].",
    )
    return x, y.flatten() if y.numel() == rows else y


def evaluation_batch(x: Inputs, y: Tensor | None, loader: Any, seen: int, trainer: Trainer) -> Batch:
    """Make the batch that follows ``seen`` examples. A DistributedSampler's padding does not count."""
    rows = (
        torch.arange(seen, seen + rows_in(x), device=leaves(x)[0].device) * trainer.world_size
        + trainer.global_rank
    )
    sampler = getattr(loader, "sampler", None)
    if not isinstance(sampler, DistributedSampler):
        sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    pads = isinstance(sampler, DistributedSampler) and not isinstance(sampler, UnrepeatedDistributedSampler)
    count = int((rows < len(sampler.dataset)).sum()) if pads else len(rows)  # type: ignore[union-attr, arg-type]
    return Batch(x, rows if y is None else y, rows, count)


class LoaderSet(TrainingSet):
    """Reads a loader as it was before Lightning shared it out between processes."""

    def __init__(self, loader: Any, trainer: Trainer, given: Given, known: DataDescription | None) -> None:
        require(
            not isinstance(loader, Iterator),
            "The training data can be read only once, and must be read again. Give a DataLoader.",
        )
        self.trainer, self.given, self.known = trainer, given, known
        samples_all = type(getattr(loader, "sampler", None)) in (RandomSampler, DistributedSampler)
        if type(loader) is DataLoader and loader.batch_size and samples_all:
            options = {
                name: getattr(loader, name) for name in ("num_workers", "collate_fn", "worker_init_fn")
            }
            loader = DataLoader(loader.dataset, loader.batch_size, **options)
        self.loader = loader

    @property
    def is_random(self) -> bool:
        dataset: Any = getattr(self.loader, "dataset", None)
        if not isinstance(self.loader, DataLoader) or isinstance(dataset, IterableDataset):
            return False
        drawn = []
        for draw in range(PROBES):
            with seeded("probe", draw):
                drawn.append(
                    inputs_of(
                        self.loader.collate_fn([dataset[0]] if self.loader.batch_sampler else dataset[0])
                    )
                )
        return not all(torch.equal(x.nan_to_num(), drawn[0].nan_to_num()) for x in drawn)

    @property
    def is_weighted(self) -> bool:
        return isinstance(getattr(self.loader, "sampler", None), WeightedRandomSampler)

    def follow(self, plan: BatchPlan) -> None:
        check_plan(plan)

    def in_order(self) -> Pairs:
        return self

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        assert self.known
        targets = LIKELIHOODS[self.known.kind].targets
        return ((x, targets(y, self.known)) for x, y in self._pairs())

    def given_labels(self) -> np.ndarray:
        if self.known and self.known.kind == "classification":
            return super().given_labels()
        return torch.cat([y.cpu() for _, y in self._pairs()]).numpy()

    def describe(self) -> DataDescription:
        given = self.given
        labels, form = [], {}
        size = self._stated_size()
        pairs = self._pairs()
        for x, y in pairs:
            labels.append(y.cpu() if y.dim() < 3 else _some_pixels(y).cpu())
            form = form_of(x)
            if given.classes and size and y.dim() == 1:  # nothing more is to be learnt from a whole pass
                break
        require(labels, "The training loader gives no batch.")
        y = torch.cat(labels)
        several = bool(given.task and self.known and self.known.targets)  # as in an earlier fit
        return given.describe(form, y, size if given.classes and size else len(y), several)

    def _stated_size(self) -> int | None:
        has_rows = isinstance(self.loader, DataLoader) and self.loader.batch_size
        return sized_len(self.loader.sampler) if has_rows else None

    def _pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield batches through Lightning's hooks. A stream is read as far as training would read it."""
        trainer = self.trainer
        most = math.inf
        if sized_len(self.loader) is None:
            limits = (trainer.limit_train_batches, trainer.max_steps * trainer.accumulate_grad_batches)
            most = min((n for n in limits if isinstance(n, int) and n > 0), default=most)
        hooks = getattr(trainer, "datamodule", None) or trainer.lightning_module
        with seeded("training set"):  # the same draws in every process, and none taken from training's
            for batch in islice(self.loader, None if most == math.inf else int(most)):
                yield pair_of(trainer.strategy.batch_to_device(hooks.on_before_batch_transfer(batch, 0)))


@dataclass
class Placed:
    """Gives a training set's batches on a method's device, and in its precision."""

    training: Pairs
    method: Any

    def __iter__(self) -> Iterator[tuple[Inputs, Tensor]]:
        method = self.method
        for x, y in self.training:
            if isinstance(self.training, LoaderSet) and not (method.global_step or method.takes_ids):
                method.extremes.add(magnitudes(x))
            y = y.to(method.dtype) if y.is_floating_point() else y
            yield placed(x, method.device, method.dtype), y.to(method.device)


@dataclass
class TensorSet(TrainingSet):
    """Holds inputs and targets that are given whole."""

    x: Tensor
    y: Tensor
    description: DataDescription

    def describe(self) -> DataDescription:
        return self.description

    def follow(self, plan: BatchPlan) -> None:
        check_plan(plan)

    def in_order(self) -> Pairs:
        return [(self.x, self.y)]


def _some_pixels(masks: Tensor) -> Tensor:
    """Keep a few labels of each mask, and of classes the highest, as [batch, 1, labels]."""
    flat = masks.flatten(1)
    some = flat[:, torch.linspace(0, flat.shape[1] - 1, 256).long()]
    return (some if masks.is_floating_point() else torch.cat([some, flat.amax(1, keepdim=True)], 1))[:, None]


def check_plan(plan: BatchPlan) -> None:
    require(
        plan.members is None,
        "own_order and bootstrap draw batches for each member, which a DataLoader cannot. "
        "Train on uqhole.DataModule(source=your_dataset), or leave them off.",
    )


def _task_of(y: Tensor) -> Task:
    if y.dim() > 1:
        are_labels = bool(((y == 0) | (y == 1)).all())
        if not are_labels and are_probabilities(y):
            notify(
                "Each row of the targets sums to 1, so they are taken for class probabilities. "
                "If they are quantities, give task='regression'."
            )
            return "classification"
        require(
            are_labels or y.is_floating_point(),
            "y has several whole numbers an example. If they are quantities, give task='regression'. "
            "For a class at each token, train the network yourself, and give it to uqhole.mend.",
        )
        return "classification" if are_labels else "regression"
    distinct = y.unique().tolist()
    if y.is_floating_point():
        if distinct != [0, 1]:
            return "regression"
        notify(
            "The targets are all 0.0 or 1.0, so they are taken for classes. If not, give task='regression'."
        )
    require(
        distinct[-1] < max(FEW_CLASSES, 2 * len(distinct)) and len(distinct) <= max(FEW_CLASSES, len(y) / 2),
        f"The targets are {len(distinct):,} different whole numbers up to {distinct[-1]}, which could be "
        "classes or a quantity. Give the method task='classification' or task='regression'.",
    )
    return "classification"
