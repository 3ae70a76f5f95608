"""A set of examples as it was read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw inputs [examples, *shape], and labels [examples] as the source spells them, if it has any."""

    inputs: Tensor
    labels: np.ndarray | None

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whichever form of file it came from."""
        digest = hashlib.sha256(repr(self.inputs.shape).encode())
        digest.update(self.inputs.contiguous().numpy().data)
        digest.update(repr(None if self.labels is None else self.labels.tolist()).encode())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of a source, without a copy of them."""

    source: Examples
    rows: Tensor

    @classmethod
    def whole(cls, source: Examples) -> "Subset":
        return cls(source, torch.arange(len(source)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Tensor | slice) -> "Subset":
        return Subset(self.source, self.rows[which])

    @property
    def inputs(self) -> Tensor:
        return self.source.inputs.index_select(0, self.rows)

    @property
    def labels(self) -> np.ndarray | None:
        return None if self.source.labels is None else self.source.labels[self.rows.numpy()]
