"""A set of examples as it was read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw inputs [examples, *shape], and labels [examples] as the source spells them, if it has any.

    Inputs are uint8 pixels or floats. A table's last ``categorical`` columns hold category codes.
    ``groups`` says which examples must stay together, and ``files`` names each one's file.
    ``origin`` gives the rows of the source that these were made from, if they were, and
    ``raw_digest`` is the digest of the images that an encoder's features came from.
    """

    inputs: Tensor
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    files: np.ndarray | None = None
    origin: Tensor | None = None
    categorical: int = 0
    raw_digest: str | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whichever form of file it came from."""
        digest = hashlib.sha256(repr((self.inputs.shape, self.categorical)).encode())
        digest.update(self.inputs.contiguous().numpy().data)
        for column in (self.labels, self.groups):
            digest.update(repr(None if column is None else column.tolist()).encode())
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

    def in_order(self) -> "Subset":
        return Subset(self.source, self.rows.sort().values)

    @property
    def inputs(self) -> Tensor:
        return self.source.inputs.index_select(0, self.rows)

    @property
    def labels(self) -> np.ndarray | None:
        return self._of(self.source.labels)

    @property
    def groups(self) -> np.ndarray | None:
        return self._of(self.source.groups)

    @property
    def files(self) -> np.ndarray | None:
        return self._of(self.source.files)

    @property
    def index(self) -> Tensor:
        """Each example's row in the file or set that it came from."""
        return self.rows if self.source.origin is None else self.source.origin[self.rows]

    def _of(self, column: np.ndarray | None) -> np.ndarray | None:
        return None if column is None else column[self.rows.numpy()]
