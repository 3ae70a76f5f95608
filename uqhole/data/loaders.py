"""The last stage of a data set: its batches, shared out between processes without duplicates."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.core.batch import Batch, BatchPlan, NamedSet, Pairs, TrainingSet
from uqhole.core.description import CHUNK, DataDescription
from uqhole.core.inputs import Inputs
from uqhole.core.seeds import derive_seed, generator
from uqhole.data.augmentation import Augmentation
from uqhole.data.examples import Subset
from uqhole.data.lazy import Request
from uqhole.data.preprocessing import InputScaling
from uqhole.data.readers import limits
from uqhole.data.readers.masks import MaskFiles
from uqhole.errors import require
from uqhole.posteriors.trend import Trend


@dataclass(frozen=True)
class Shard:
    """One process among several."""

    rank: int = 0
    processes: int = 1

    def parts(self, size: int, batch_size: int) -> Iterator[tuple[slice, int]]:
        """Yield this process's slice of each batch, and how many real examples it holds.

        Every process must take every step, so one with no examples gets a filler that counts for nothing.
        """
        for start in range(0, size, batch_size):
            length = min(batch_size, size - start)
            low, high = (start + length * edge // self.processes for edge in (self.rank, self.rank + 1))
            yield slice(low, max(high, low + 1)), high - low


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A set as a network takes it, made a batch at a time."""

    examples: Subset
    scaling: InputScaling
    keeps_raw: bool = False

    def __len__(self) -> int:
        return len(self.examples)

    def batches(self, requests: Iterable[Request]) -> Iterator[Inputs]:
        requests, again = tee(requests)
        for raw, (places, _) in zip(self.examples.batches(requests), again, strict=True):
            yield self.scaling.for_method(raw, self.keeps_raw, self.examples.texts(places))

    def held_if_small(self, device: torch.device | str) -> "Tensor | Preprocessed":
        if self.examples.source.is_random or self.keeps_raw or self.scaling.tree:
            return self
        room = limits.SMALL_BYTES if str(device) == "cpu" else limits.HELD_BYTES
        return self.whole(device) if 4 * len(self) * math.prod(self.scaling.shape) <= room else self

    def at(self, places: Iterable[Tensor]) -> Iterator[Tensor]:
        return self.batches((own, self.examples.rows[own]) for own in places)

    def whole(self, device: torch.device | str) -> Tensor:
        inputs, parts = torch.empty(len(self), *self.scaling.shape), torch.arange(len(self)).split(CHUNK)
        for part, x in zip(inputs.split(CHUNK), self.at(parts), strict=True):
            part.copy_(x)
        return inputs.to(device)


@dataclass(frozen=True, eq=False)
class _InOrder:
    inputs: Preprocessed
    targets: Tensor | MaskFiles
    chunks: int

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        places = torch.arange(len(self.targets)).tensor_split(self.chunks)
        return zip(self.inputs.at(places), (self.targets[rows] for rows in places), strict=True)


@dataclass(eq=False)
class TrainingBatches(TrainingSet):
    """Shuffled batches that depend on the seed and the epoch alone. Inputs in a tensor stay on its device.

    After the first ``distinct`` inputs, they repeat. Batches are cut from ``coordinates`` once it is set.
    With ``weights``, rows are drawn with replacement. The next epoch leaves out its first ``done`` batches.
    """

    description: DataDescription
    inputs: Tensor | Preprocessed
    targets: Any
    batch_size: int
    plan: BatchPlan
    shard: Shard
    augmentation: Augmentation | None = None
    distinct: int | None = None
    coordinates: Tensor | None = None
    epoch: int = 0
    weights: Tensor | None = None
    done: int = 0
    table: dict[str, Any] | None = None
    labels_as_given: np.ndarray | None = None

    has_ranges = True

    @property
    def sampler(self) -> "TrainingBatches":
        return self  # where Lightning looks for `set_epoch`

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    @property
    def constant_rows(self) -> bool:
        return not self.is_random

    @property
    def is_random(self) -> bool:
        redraws = isinstance(self.inputs, Preprocessed) and self.inputs.examples.source.is_random
        return redraws or self.augmentation is not None

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    def describe(self) -> DataDescription:
        return self.description

    def follow(self, plan: BatchPlan) -> None:
        require(
            not (plan.members and self.description.dtypes),
            "own_order and bootstrap take one tensor as input. Leave them off.",
        )
        self.plan = plan

    def labels(self) -> Tensor:
        return self.targets

    def given_labels(self) -> np.ndarray:
        return super().given_labels() if self.labels_as_given is None else self.labels_as_given

    def in_order(self) -> Pairs:
        chunks = math.ceil(
            len(self.inputs) / self.description.chunk
        )  # of even sizes, which BatchNorm's statistics need
        if isinstance(self.inputs, Preprocessed):
            return _InOrder(self.inputs, self.targets, chunks)
        return list(zip(self.inputs.tensor_split(chunks), self.targets.tensor_split(chunks), strict=True))

    def __len__(self) -> int:
        return math.ceil(len(self.inputs) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        size, shared = len(self.inputs), self.plan.members is None
        epochs = [self._draw_epoch(member) for member in range(self.plan.members or 1)]
        draws = (epochs[0] if shared else torch.stack(epochs)).to(self.targets.device)
        step_size = self.batch_size * self.plan.accumulate
        done, self.done = self.done, 0
        parts = list(islice(self.shard.parts(size, self.batch_size), done, None))
        for (part, count), x in zip(parts, self._inputs(draws[..., 0], [p for p, _ in parts]), strict=True):
            rows = draws[..., part, 0]
            x = x if shared else x.unflatten(0, rows.shape)
            y = self.targets[rows]
            if self.augmentation:
                x = self.augmentation(x, draws[..., part, 1:])
                y = self.augmentation.of_masks(y, draws[..., part, 1:]) if self.description.elements else y
            in_step = min(step_size, size - part.start // step_size * step_size)
            # DDP averages gradients over the processes, where a sum is wanted.
            yield Batch(x, y, rows, count, count * self.shard.processes / in_step)

    def _inputs(self, rows: Tensor, parts: list[slice]) -> Iterator[Tensor]:
        inputs = self.inputs if self.coordinates is None else self.coordinates
        if isinstance(inputs, Tensor):
            return (inputs.index_select(0, rows[..., part].flatten()) for part in parts)
        # By the place in the epoch, so that no number of workers or processes changes a transform's draw.
        first = derive_seed(self.plan.seed, "transforms", self.epoch)
        seeds = first + torch.arange(rows.numel()).view_as(rows)
        return inputs.batches((rows[..., part].flatten(), seeds[..., part].flatten()) for part in parts)

    def _draw_epoch(self, member: int) -> Tensor:
        """Draw one member's rows in this epoch's order, each followed by its augmentation's draws."""
        size = len(self.inputs)
        random = generator(self.plan.seed, "order", self.epoch, member)
        rows, pool = torch.randperm(size, generator=random), None
        if self.plan.bootstrap:
            pool = torch.randint(size, (size,), generator=generator(self.plan.seed, "bootstrap", member))
        if self.weights is not None:
            weights = self.weights if pool is None else self.weights[pool]
            rows = torch.multinomial(weights, size, replacement=True, generator=random)
        rows = (rows if pool is None else pool[rows]).unsqueeze(1)
        return torch.cat([rows, self.augmentation.draw(size, random)], dim=1) if self.augmentation else rows


@dataclass(eq=False)
class EvaluationBatches(NamedSet):
    """A set in order, preprocessed a batch at a time. Without targets, ``y`` is a placeholder."""

    name: str
    examples: Subset
    targets: Tensor | MaskFiles | None
    scaling: InputScaling
    batch_size: int
    shard: Shard
    keeps_raw: bool = False
    trend: Trend | None = None
    is_shifted: bool = False

    def __len__(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        parts = list(self.shard.parts(len(self.examples), self.batch_size))
        places = [torch.arange(part.start, part.stop) for part, _ in parts]
        for (_, count), rows, raw in zip(parts, places, self.examples.at(places), strict=True):
            x = self.scaling.for_method(raw, self.keeps_raw, self.examples.texts(rows))
            y = rows if self.targets is None else self.targets[rows]
            level = self.trend.at(raw) if self.trend else None
            yield Batch(
                x, y, rows, count, outside=self.scaling.outside(raw), level=level, is_shifted=self.is_shifted
            )
