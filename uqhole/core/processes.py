"""Work that a Trainer's processes share. All other work stays in its own process, even inside a group."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from torch import Tensor, distributed

T = TypeVar("T")
_is_shared = ContextVar("is_shared", default=False)


@contextmanager
def sharing(trainer: Any) -> Iterator[None]:
    """Have the functions below span the Trainer's processes, all of which must enter the block."""
    token = _is_shared.set(hasattr(trainer.strategy, "process_group_backend"))  # as DDP and its kin have
    try:
        yield
    finally:
        _is_shared.reset(token)


def own_share(rows: Tensor) -> Tensor:
    """Return this process's part of rows that every process has."""
    return rows[distributed.get_rank() :: distributed.get_world_size()] if _is_shared.get() else rows


def from_each(value: T) -> list[T]:
    """Return every process's value, in the order of their ranks. Any tensors in it must be on the CPU."""
    if not _is_shared.get():
        return [value]
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)  # which sends its bytes by the device that the group takes
    return values


def add_up(tensor: Tensor) -> None:
    """Replace a tensor on the Trainer's device by its sum over the processes."""
    if _is_shared.get():
        distributed.all_reduce(tensor)


def copy_from_first(tensor: Tensor) -> None:
    """Replace a tensor on the Trainer's device by the first process's."""
    if _is_shared.get():
        distributed.broadcast(tensor, src=0)
