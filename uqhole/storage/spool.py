"""Keeps batches that are costly to make, so that they can be read again."""

from collections.abc import Iterable, Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

HELD_BYTES = 256_000_000


class Spool:
    """Holds batches for a ``with`` block: in memory, or beyond ``HELD_BYTES`` in a file with no name."""

    def __init__(self, batches: Iterable[Sequence[Tensor]]) -> None:
        self._source, self._widths = batches, list[int]()

    def __enter__(self) -> Self:
        self._file = SpooledTemporaryFile(HELD_BYTES)
        try:
            for batch in self._source:
                self._widths.append(len(batch))
                for part in batch:
                    part = part.float() if part.dtype == torch.bfloat16 else part
                    np.save(self._file, part.detach().cpu().numpy())
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (tuple(torch.from_numpy(np.load(self._file)) for _ in range(width)) for width in self._widths)
