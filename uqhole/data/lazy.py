"""Inputs that are read when they are wanted, a batch at a time."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from uqhole.core.heap import Tidier, release_freed
from uqhole.core.seeds import derive_seed
from uqhole.data.readers import limits
from uqhole.errors import UserError

PIECE_BYTES = 8_000_000  # that a worker reads at a time, so that what waits in the queues stays small
MOST_WORKERS = 8
TIDY_BYTES = 500_000_000  # read between two releases of freed memory

Request = tuple[Tensor, Tensor]
"""Rows, and for each the seed of its random transforms."""


@dataclass(frozen=True)
class Streaming:
    """Holds the options ``data.stream`` and ``data.workers``."""

    stream: bool | None = None
    workers: int | None = None

    def applies(self, size: int) -> bool:
        """Tell whether a source of this many bytes is streamed."""
        return size > limits.SMALL_BYTES if self.stream is None else self.stream

    def processes(self, suggested: int | None = None) -> int:
        """Count the workers: by default one a thread, if they can be forked and need not import PyTorch."""
        default = min(torch.get_num_threads(), MOST_WORKERS) if sys.platform == "linux" else 0
        return next(count for count in (self.workers, suggested, default) if count is not None)


@dataclass(frozen=True, eq=False)
class LazyInputs:
    """Stands in for a tensor [examples, *shape], as far as this package uses one.

    Attributes:
        read: From rows and their seeds to an array of inputs.
        rows: Those of ``read``'s that these are.
        like: One example, as [1, *shape].
        stamp: Stands for the content, where reading all of it would take too long.
        names: A number for the place of each of ``read``'s rows in its source.
        random: Whether an input depends on its seed.
        contents: With a stamp, a hash of each of ``read``'s rows, if one can be had without reading it.
    """

    read: Callable[[list[int], list[int]], np.ndarray]
    rows: Tensor
    like: Tensor
    stamp: str | None = None
    names: Tensor | None = None
    random: bool = False
    workers: int = 0
    contents: Tensor | None = None

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self), *self.like.shape[1:]])

    @property
    def dtype(self) -> torch.dtype:
        return self.like.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def dim(self) -> int:
        return self.like.dim()

    def only(self, rows: Tensor) -> "LazyInputs":
        stamp = self.stamp and str(derive_seed(self.stamp, str(rows.tolist())))
        return replace(self, rows=self.rows[rows], stamp=stamp)

    def split(self, size: int) -> Iterator[Tensor]:
        return self.batches((rows, self.rows[rows]) for rows in torch.arange(len(self)).split(size))

    def batches(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        """Yield the inputs of each request in turn, while the workers read ahead."""
        step = max(PIECE_BYTES // self.like.nbytes, 1)
        wanted = [(self.rows[rows], seeds) for rows, seeds in requests]
        starts = [range(0, len(rows), step) for rows, _ in wanted]
        parts = (zip(rows.split(step), seeds.split(step), strict=True) for rows, seeds in wanted if len(rows))
        pieces = self._pieces([(rows.numpy(), seeds.numpy()) for rows, seeds in chain.from_iterable(parts)])
        tidier = Tidier(TIDY_BYTES)
        for (rows, _), own in zip(wanted, starts, strict=True):
            tidier.add(len(rows) * self.like.nbytes)
            batch = self.like.new_empty(len(rows), *self.like.shape[1:])
            for start, piece in zip(own, islice(pieces, len(own)), strict=True):
                if isinstance(piece, UserError):
                    raise piece
                batch[start : start + step] = torch.from_numpy(piece)
            yield batch

    def _pieces(self, requests: Any) -> Iterator[np.ndarray | UserError]:
        """Read a list of requests in turn. A worker calls ``collate_fn`` on each."""
        read, workers = partial(_read_piece, self.read), min(self.workers, len(requests))
        forks = "fork" if workers and sys.platform == "linux" else None
        if forks:
            release_freed()  # or each worker would keep a copy of what this process then writes over
        process = multiprocessing.current_process()
        # A sweep's worker is a daemon, which may have no children. A DataLoader's end when their parent does.
        daemon, process.daemon = process.daemon, False
        try:
            with warnings.catch_warnings(action="ignore"):  # of more workers than cores, and of forking
                options: dict[str, Any] = {"multiprocessing_context": forks, "generator": torch.Generator()}
                return iter(DataLoader(requests, None, num_workers=workers, collate_fn=read, **options))
        finally:
            process.daemon = daemon


def _read_piece(read: Callable[..., np.ndarray], request: Any) -> np.ndarray | UserError:
    """Give an array, since tensors would travel through shared memory, of which containers have little."""
    rows, seeds = request
    try:
        return read(rows.tolist(), seeds.tolist())
    except UserError as error:  # raised in a worker, it would come back inside a traceback
        return error


def numbered(name: str, count: int) -> Tensor:
    """Make up ``names`` for rows that have none."""
    return derive_seed(name) + torch.arange(count)
