"""What passes between data and methods, which do not import each other."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs
from uqhole.errors import require

Pairs = Iterable[tuple[Inputs, Tensor]]
"""Batches of inputs and targets."""

BATCH_HOOKS = ("on_before_batch_transfer", "on_after_batch_transfer")
"""Where Lightning lets a module change each batch."""
LABEL_KEYS = ("labels", "label", "y", "target", "targets")
"""Where a batch that is a dictionary may hold its labels."""


def require_pair(parts: int, what: str, advice: str = "Join the inputs into one tensor") -> None:
    require(
        parts <= 2,
        f"{what} has {parts} parts, and a model takes one input and one target. {advice}, and leave out "
        "anything else, such as an index.",
    )


class Level(NamedTuple):
    """Holds what a trend does to each row's quantities, as [rows, targets].

    A quantity y without its trend stands for (factor + ε·factor_std)·y + shift + ε·shift_std, where ε is
    standard normal.
    """

    factor: Tensor
    shift: Tensor
    factor_std: Tensor
    shift_std: Tensor

    def like(self, other: Tensor) -> "Level":
        return Level(*(part.to(other) for part in self))

    def standardised(self, scale: Any) -> "Level":
        """Give the same level for quantities that are standardised by this mean and standard deviation."""
        mean, std = map(self.factor.new_tensor, scale)
        shift, shift_std = self.shift + (self.factor - 1) * mean, self.shift_std + self.factor_std * mean
        return Level(self.factor, shift / std, self.factor_std, shift_std / std)

    def remove(self, y: Tensor) -> Tensor:
        """Take the level out of quantities [rows] or [rows, targets]."""
        level = self.like(y)
        return (y - level.shift.view_as(y)) / level.factor.view_as(y)

    def add(self, y: Tensor) -> Tensor:
        """Undo ``remove``."""
        level = self.like(y)
        return y * level.factor.view_as(y) + level.shift.view_as(y)

    def around(self, samples: Tensor, draws: Tensor) -> Tensor:
        """Add it to samples [samples, rows, targets], each with its draw of ε."""
        return (self.factor + draws * self.factor_std) * samples + self.shift + draws * self.shift_std


class Batch(NamedTuple):
    """One process's part of a batch.

    ``x`` is [batch, *shape], or a tree of such, and ``y`` is [batch]; both gain a leading [members] axis when
    each member has batches of its own. Masks to evaluate are a list, each at its own size.
    ``rows`` gives each example's place in its set.
    ``count`` is the number of real examples: a process with none gets one filler and a count of 0.
    ``weight`` scales the mean loss so that processes and accumulated batches add up to one batch.
    In evaluation, ``outside`` marks the examples that lie outside the training data, and ``keys`` may hold
    their ``row_keys``. Where the targets have a trend, training batches are without it, and evaluation
    batches have the whole targets and each row's ``level``. An OOD set that ``is_shifted`` is the test set
    under a change, and keeps its targets.
    """

    x: Inputs
    y: Any
    rows: Tensor
    count: int  # type: ignore[assignment]
    weight: float = 1.0
    outside: Tensor | None = None
    keys: Tensor | None = None
    level: Level | None = None
    is_shifted: bool = False


@dataclass(frozen=True)
class BatchPlan:
    """How a method wants its training batches drawn.

    ``members`` is None when all networks share each batch. Otherwise each has an order of its own
    and, with ``bootstrap``, its own resample of the training set.
    """

    seed: int = 0
    accumulate: int = 1
    members: int | None = None
    bootstrap: bool = False


class TrainingSet(ABC):
    """What a method may ask of its training data, beside the Trainer's batches.

    Attributes:
        has_ranges: Whether its evaluation batches say which rows lie ``outside`` it.
        table: If it is a table, how raw inputs become a frame again: see ``Columns.frame_layout``.
    """

    has_ranges = False
    table: dict[str, Any] | None = None

    @property
    def constant_rows(self) -> bool:
        """Tell whether a batch's ``rows`` stand for the same inputs in every epoch."""
        return False

    @property
    def is_random(self) -> bool:
        """Tell whether augmentation or random transforms change the inputs from epoch to epoch."""
        return False

    @property
    def is_weighted(self) -> bool:
        """Tell whether batches draw some examples more often than ``in_order`` has them."""
        return False

    @abstractmethod
    def describe(self) -> DataDescription: ...

    @abstractmethod
    def follow(self, plan: BatchPlan) -> None:
        """Draw the coming epoch's batches as the method wants them."""

    @abstractmethod
    def in_order(self) -> Pairs:
        """Give every example, in the same order in every process. It can be gone through again."""

    def labels(self) -> Tensor:
        """Give the targets alone, in that order."""
        return torch.cat([y for _, y in self.in_order()])

    def given_labels(self) -> np.ndarray:
        """Give the labels in that order, as the user gave them."""
        return self.labels().cpu().numpy()


class NamedSet:
    """Batches to evaluate that say what they are: val, test, predict, or the name of an OOD set."""

    name: str
