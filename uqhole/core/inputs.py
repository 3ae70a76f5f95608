"""A model's inputs: one tensor, or a tree of them in dictionaries, tuples and lists. Rows come first."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

Inputs: TypeAlias = Any


class WithRaw(NamedTuple):
    """For a model with its own preprocessing: the inputs as a network takes them, and as they were read."""

    prepared: Tensor
    raw: Tensor
    texts: tuple[np.ndarray, ...] = ()
    """The cells of each column of free text."""


def prepared(x: Inputs) -> Inputs:
    return x.prepared if isinstance(x, WithRaw) else x


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply ``function`` to each leaf of a tree, and to the matching leaves of the ``others``."""
    if isinstance(tree, Mapping):
        return {key: mapped(function, part, *(other[key] for other in others)) for key, part in tree.items()}
    if not isinstance(tree, list | tuple):
        return function(tree, *others)
    parts = [mapped(function, *each) for each in zip(tree, *others, strict=True)]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def main_tensor(x: Inputs) -> Tensor:
    """Return the first of the inputs' tensors that has the most axes: the image, or the tokens."""
    return max(tensors_in(x), key=Tensor.dim)


def in_order(x: Inputs, names: Any) -> Inputs:
    """Put a dictionary's entries in the order of these ``names``, and any others after them."""
    if not isinstance(x, Mapping):
        return x
    return {name: x[name] for name in names if name in x} | dict(x)


def rows_in(x: Inputs) -> int:
    return len(x if isinstance(x, Tensor) else leaves(x)[0])


def joined(parts: list[Inputs]) -> Inputs:
    return mapped(lambda *each: (torch.cat if isinstance(each[0], Tensor) else np.concatenate)(each), *parts)


def in_chunks(x: Inputs, size: int) -> list[Inputs]:
    return [mapped(lambda part, at=at: part[at : at + size], x) for at in range(0, rows_in(x), size)]


def placed(x: Inputs, device: torch.device, dtype: torch.dtype) -> Inputs:
    """Move inputs to a model's device and precision. In a tree, ids and masks keep their types."""
    if isinstance(x, Tensor):
        return x.to(dtype).to(device)
    if isinstance(x, WithRaw):
        return x._replace(prepared=placed(x.prepared, device, dtype))
    return mapped(lambda part: (part.to(dtype) if part.is_floating_point() else part).to(device), x)


def magnitudes(x: Inputs) -> Tensor:
    """Give what is compared with the training range: a tensor, or the extremes of a tree's floats."""
    if isinstance(x := prepared(x), Tensor):
        return x
    parts = [part[:, None].flatten(1) for part in leaves(x) if part.is_floating_point()]
    ends = [end.float() for part in parts for end in (part.amin(1), part.amax(1))]
    return torch.stack(ends, 1) if ends else torch.zeros(leaves(x)[0].shape[0], 1)
