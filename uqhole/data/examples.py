"""A set of examples as it was read."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def are_pixels(inputs: Tensor) -> bool:
    """Whether they are a picture's levels, which can be resized and recoloured. Deep images are float64."""
    return inputs.dim() == 4 and inputs.dtype in (torch.uint8, torch.float64)


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw inputs [examples, *shape], and labels [examples] as the source spells them, if it has any.

    Inputs are uint8 pixels or floats. A table's last ``categorical`` columns hold category codes.
    ``groups`` says which examples must stay together, and ``files`` names each one's file.
    ``origin`` gives the rows of the source that these were made from, if they were, and
    ``raw_digest`` is the digest of the images that an encoder's features came from. ``shifted`` marks those
    made by noise or rotation, and ``weights`` are how often a user's sampler draws each.
    """

    inputs: Tensor
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    files: np.ndarray | None = None
    origin: Tensor | None = None
    categorical: int = 0
    raw_digest: str | None = None
    shifted: bool = False
    weights: Tensor | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def has_new_category(self) -> Tensor:
        if not self.categorical:
            return torch.zeros(len(self), dtype=torch.bool)
        return (self.inputs[:, -self.categorical :] < 0).any(1)

    @cached_property
    def keys(self) -> Tensor:
        """A hash of each input, by which a copy of it is known."""
        rows = self.inputs.flatten(1).numpy()
        chunks = np.array_split(rows, rows.size // 2**20 + 1)
        plain = chunks if rows.dtype == np.uint8 else (np.nan_to_num(c, nan=1e38) + 0.0 for c in chunks)
        hashes = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for c in plain for row in c)
        return torch.from_numpy(np.frombuffer(hashes, "<i8").copy())

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whichever form of file it came from."""
        digest = hashlib.sha256(repr((self.inputs.shape, self.categorical)).encode())
        digest.update(self.inputs.contiguous().numpy().data)
        for column in (self.labels, self.groups):
            digest.update(repr(None if column is None else column.tolist()).encode())
        digest.update(b"" if self.weights is None else self.weights.numpy().tobytes())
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
    def keys(self) -> Tensor:
        return self.source.keys[self.rows]

    @property
    def index(self) -> Tensor:
        """Each example's row in the file or set that it came from."""
        return self.rows if self.source.origin is None else self.source.origin[self.rows]

    def _of(self, column: np.ndarray | None) -> np.ndarray | None:
        return None if column is None else column[self.rows.numpy()]
