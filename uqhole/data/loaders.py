"""Batches cut from tensors in memory, and shared out between processes without duplicates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from uqhole.batch import CHUNK, Batch, BatchPlan, NamedSet, Pairs, TrainingSet
from uqhole.data.augmentation import Augmentation
from uqhole.data.examples import Subset
from uqhole.data.preprocessing import InputScaling
from uqhole.description import DataDescription
from uqhole.seeds import generator


@dataclass(frozen=True)
class Shard:
    """One process among several."""

    rank: int = 0
    processes: int = 1

    def parts(self, size: int, batch_size: int) -> Iterator[tuple[slice, int]]:
        """This process's slice of each batch, and how many real examples it holds.

        Every process must take every step, so one with no examples gets a filler that counts for nothing.
        """
        for start in range(0, size, batch_size):
            length = min(batch_size, size - start)
            low, high = (start + length * edge // self.processes for edge in (self.rank, self.rank + 1))
            yield slice(low, max(high, low + 1)), high - low


@dataclass(eq=False)
class TrainingBatches(TrainingSet):
    """Shuffled batches that depend on the seed and the epoch alone. The tensors stay on their device.

    After the first ``distinct`` inputs, they repeat. Batches are cut from ``coordinates`` once it is set.
    With ``weights``, rows are drawn with replacement. The next epoch leaves out its first ``done`` batches.
    """

    description: DataDescription
    inputs: Tensor
    targets: Tensor
    batch_size: int
    plan: BatchPlan
    shard: Shard
    augmentation: Augmentation | None = None
    distinct: int | None = None
    coordinates: Tensor | None = None
    epoch: int = 0
    weights: Tensor | None = None
    done: int = 0

    @property
    def sampler(self) -> "TrainingBatches":
        return self  # where Lightning looks for `set_epoch`

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    @property
    def constant_rows(self) -> bool:
        return self.augmentation is None

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    def describe(self) -> DataDescription:
        return self.description

    def follow(self, plan: BatchPlan) -> None:
        self.plan = plan

    def in_order(self) -> Pairs:
        chunks = math.ceil(len(self.inputs) / CHUNK)  # of even sizes, which BatchNorm's statistics need
        return list(zip(self.inputs.tensor_split(chunks), self.targets.tensor_split(chunks), strict=True))

    def __len__(self) -> int:
        return math.ceil(len(self.inputs) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        size, shared = len(self.inputs), self.plan.members is None
        epochs = [self._draw_epoch(member) for member in range(self.plan.members or 1)]
        draws = (epochs[0] if shared else torch.stack(epochs)).to(self.inputs.device)
        step_size = self.batch_size * self.plan.accumulate
        inputs = self.inputs if self.coordinates is None else self.coordinates
        done, self.done = self.done, 0
        for part, count in islice(self.shard.parts(size, self.batch_size), done, None):
            rows = draws[..., part, 0]
            x = inputs.index_select(0, rows.flatten()).unflatten(0, rows.shape)
            if self.augmentation:
                x = self.augmentation(x, draws[..., part, 1:])
            in_step = min(step_size, size - part.start // step_size * step_size)
            # DDP averages gradients over the processes, where a sum is wanted.
            yield Batch(x, self.targets[rows], rows, count, count * self.shard.processes / in_step)

    def _draw_epoch(self, member: int) -> Tensor:
        """One member's rows in this epoch's order, each followed by its augmentation's draws."""
        size = len(self.inputs)
        random = generator(self.plan.seed, "order", self.epoch, member)
        rows = torch.randperm(size, generator=random)[:, None]
        pool = torch.arange(size)
        if self.plan.bootstrap:
            pool = torch.randint(size, (size,), generator=generator(self.plan.seed, "bootstrap", member))
        if self.weights is not None:
            rows = torch.multinomial(self.weights[pool], size, replacement=True, generator=random)[:, None]
        rows = pool[rows]
        return torch.cat([rows, self.augmentation.draw(size, random)], dim=1) if self.augmentation else rows


@dataclass(eq=False)
class EvaluationBatches(NamedSet):
    """A set in order, preprocessed a batch at a time. Without targets, ``y`` is a placeholder."""

    name: str
    examples: Subset
    targets: Tensor | None
    scaling: InputScaling
    batch_size: int
    shard: Shard

    def __len__(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for part, count in self.shard.parts(len(self.examples), self.batch_size):
            rows = torch.arange(part.start, part.stop)
            x = self.scaling(self.examples[part].inputs)
            yield Batch(x, rows if self.targets is None else self.targets[part], rows, count)
