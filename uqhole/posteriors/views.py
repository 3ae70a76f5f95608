"""Views of training batches, which can be gone through again."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from uqhole.core.batch import Pairs
from uqhole.core.inputs import Inputs, mapped


@dataclass(frozen=True)
class OneTarget:
    """Gives the batches with one of their several targets."""

    batches: Pairs
    index: int

    def __iter__(self) -> Iterator[tuple[Inputs, Tensor]]:
        return ((x, y[:, self.index]) for x, y in self.batches)


@dataclass(frozen=True)
class ChosenRows:
    """Gives the batches with only the ``rows`` that have these sorted indices among all."""

    batches: Pairs
    rows: Tensor

    def __iter__(self) -> Iterator[tuple[Inputs, Tensor]]:
        start = 0
        for batch in self.batches:
            low, high = torch.searchsorted(self.rows, torch.tensor([start, start + len(batch[1])])).tolist()
            chosen, start = self.rows[low:high] - start, start + len(batch[1])
            if len(chosen):
                yield mapped(lambda part, chosen=chosen: part[chosen], batch)
