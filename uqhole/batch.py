"""What passes between data and methods, which do not import each other."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """One process's part of a batch.

    ``x`` is [batch, *shape] and ``y`` is [batch]; both gain a leading [members] axis when each
    member has batches of its own. ``rows`` gives each example's place in its set.
    ``count`` is the number of real examples: a process with none gets one filler and a count of 0.
    ``weight`` scales the mean loss so that processes and accumulated batches add up to one batch.
    """

    x: Tensor
    y: Tensor
    rows: Tensor
    count: int  # type: ignore[assignment]
    weight: float = 1.0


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
