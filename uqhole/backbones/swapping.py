"""Running a network on other weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import Tensor, nn


@contextmanager
def swapped(network: nn.Module, values: Mapping[str, Tensor]) -> Iterator[None]:
    """Replace the named parameters and buffers in the block, wherever they are held, so that ties remain.

    ``torch.func.functional_call`` leaves the new values behind in a module that has two names.
    """
    originals = dict(network.named_parameters()) | dict(network.named_buffers())
    new = {id(originals[name]): tensor for name, tensor in values.items()}
    holders: list[dict] = [held for m in network.modules() for held in (m._parameters, m._buffers)]
    slots = [(held, name, old) for held in holders for name, old in held.items() if id(old) in new]
    try:
        for held, name, old in slots:
            held[name] = new[id(old)]
        yield
    finally:
        for held, name, old in slots:
            held[name] = old
