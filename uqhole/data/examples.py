"""A set of examples as it was read."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.data.lazy import PIECE_BYTES, LazyInputs, Request
from uqhole.data.trees import Tree


def are_pixels(inputs: Tensor | LazyInputs) -> bool:
    """Tell whether inputs are a picture's levels, which can be resized. Deep images are float64."""
    return inputs.dim() == 4 and inputs.dtype in (torch.uint8, torch.float64)


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw inputs [examples, *shape], and labels [examples] as the source spells them, if it has any.

    Inputs are uint8 pixels or floats. A table's last ``categorical`` columns hold category codes, and text.
    ``groups`` says which examples must stay together, ``times`` when each was recorded, and ``files`` names
    each one's file. ``origin`` gives the rows of the source that these were made from, if they were, and
    ``raw_digest`` is that source's digest, or that of an encoder's images. ``shifted`` marks those
    made by noise or rotation, and ``weights`` are how often a user's sampler draws each. ``unknown`` has the
    category of each row whose code for it is −1.
    """

    inputs: Tensor | LazyInputs
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    files: np.ndarray | None = None
    origin: Tensor | None = None
    categorical: int = 0
    raw_digest: str | None = None
    shifted: bool = False
    weights: Tensor | None = None
    unknown: dict[int, str] = field(default_factory=dict)
    times: np.ndarray | None = None
    tree: Tree | None = None
    """How each row is packed, if an input is several tensors."""
    texts: tuple[np.ndarray, ...] = ()
    """The cells of each column of free text, for an estimator that reads those itself."""
    masks: str | None = None
    """A hash of the masks, if the labels are their files' paths."""
    sizes: np.ndarray | None = None
    """The height and width that images had before they were resized, where their maps need that."""

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def row_bytes(self) -> int:
        return self.inputs.shape[1:].numel() * self.inputs.dtype.itemsize

    @property
    def stamp(self) -> str | None:
        """Give the text that identifies inputs that are too slow to read through, or None for others."""
        return self.inputs.stamp if isinstance(self.inputs, LazyInputs) else None

    @property
    def is_random(self) -> bool:
        return isinstance(self.inputs, LazyInputs) and self.inputs.random

    def _blocks(self) -> Iterator[np.ndarray]:
        return (part.flatten(1).numpy() for part in self.inputs.split(PIECE_BYTES // self.row_bytes + 1))

    @property
    def is_verified(self) -> bool:
        """Tell whether ``digest`` covers all of the content."""
        return not self.stamp or self.inputs.contents is not None  # type: ignore[union-attr]

    @property
    def names(self) -> Tensor | None:
        """Give a number for each row's place in a large source."""
        lazy = self.inputs
        return lazy.names[lazy.rows] if isinstance(lazy, LazyInputs) and lazy.names is not None else None

    @cached_property
    def keys(self) -> Tensor:
        """Hash each input, so that a copy of it is known. One that cannot be verified gets its name."""
        if isinstance(lazy := self.inputs, LazyInputs) and lazy.stamp:
            known: Any = lazy.names if lazy.contents is None else lazy.contents
            return known[lazy.rows]
        plain = (b if b.dtype == np.uint8 else np.nan_to_num(b, nan=1e38) + 0.0 for b in self._blocks())
        rows = chain.from_iterable(plain)
        hashes = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
        return torch.from_numpy(np.frombuffer(hashes, "<i8").copy())

    @cached_property
    def digest(self) -> str:
        """Hash the content, in the same way whichever form of file it came from."""
        digest = hashlib.sha256(repr((self.inputs.shape, self.categorical)).encode())
        for block in [self.stamp.encode()] if self.stamp else (b.tobytes() for b in self._blocks()):
            digest.update(block)
        for column in (np.array(self.masks) if self.masks else self.labels, self.groups):
            digest.update(repr(None if column is None else column.tolist()).encode())
        digest.update(b"" if self.weights is None else self.weights.numpy().tobytes())
        digest.update(b"" if self.times is None else self.times.tobytes())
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

    def partition(self, mask: Tensor | np.ndarray) -> tuple["Subset", "Subset"]:
        """Give the examples outside a mask, and those in it."""
        mask = torch.as_tensor(mask)
        return self[~mask], self[mask]

    def in_order(self) -> "Subset":
        return Subset(self.source, self.rows.sort().values)

    @property
    def inputs(self) -> Tensor:
        return next(self.at([torch.arange(len(self))]))

    def at(self, places: Iterable[Tensor]) -> Iterator[Tensor]:
        """Read the inputs at each set of places, with the same draw of any random transforms every time."""
        return self.batches((own, self.rows[own]) for own in places)

    def batches(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        """Read the inputs at each request's positions in this subset."""
        inputs, wanted = self.source.inputs, ((self.rows[places], seeds) for places, seeds in requests)
        if isinstance(inputs, LazyInputs):
            return inputs.batches(wanted)
        return (inputs.index_select(0, rows) for rows, _ in wanted)

    def texts(self, places: Tensor | slice) -> tuple[np.ndarray, ...]:
        """Give the cells of each column of free text at these places."""
        return tuple(cells[self.rows[places].numpy()] for cells in self.source.texts)

    @property
    def nbytes(self) -> int:
        return len(self) * self.source.row_bytes

    def alone(self, read: bool) -> "Subset":
        """Make these rows of lazy inputs a source of their own, ``read`` into memory or not."""
        source = self.source
        assert isinstance(source.inputs, LazyInputs)
        own = replace(
            source,
            inputs=self.inputs if read else source.inputs.only(self.rows),
            labels=self.labels,
            groups=self.groups,
            files=self.files,
            origin=self.index,
            raw_digest=source.raw_digest or source.digest,
            weights=None if source.weights is None else source.weights[self.rows],
        )
        return Subset.whole(own)

    @property
    def labels(self) -> np.ndarray | None:
        return self._of(self.source.labels)

    @property
    def groups(self) -> np.ndarray | None:
        return self._of(self.source.groups)

    @property
    def times(self) -> np.ndarray | None:
        return self._of(self.source.times)

    @property
    def files(self) -> np.ndarray | None:
        return self._of(self.source.files)

    @property
    def keys(self) -> Tensor:
        return self.source.keys[self.rows]

    @property
    def index(self) -> Tensor:
        """Give each example's row in the file or set that it came from."""
        return self.rows if self.source.origin is None else self.source.origin[self.rows]

    def _of(self, column: np.ndarray | None) -> np.ndarray | None:
        return None if column is None else column[self.rows.numpy()]
