"""Telling copies of a row from rows that are equal by chance, as in a table of a few categories."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from uqhole.core.inputs import Inputs, leaves
from uqhole.core.seeds import generator

BY_CHANCE = 0.5  # the share of the repeats that independent columns may explain
DISTINCTIVE = 0.9  # the share of the examples that half of their values must tell apart


@lru_cache(32)
def _multipliers(width: int, stream: int) -> Tensor:
    random = np.random.RandomState(stream)  # whose numbers no release changes
    return torch.from_numpy(random.randint(-(2**63), 2**63, width, np.int64))


def row_keys(x: Inputs, padding: int | None = None) -> Tensor:
    """Hash each half of each row's values, as [rows, 2]. Their sum is the row's hash.

    That sum is the same in any numeric type, and under any padding: zeros at the end, positions that an
    ``attention_mask`` hides, or the token id ``padding`` at either end.
    """
    named = dict(sorted(x.items())) if isinstance(x, Mapping) else {}
    parts, mask = leaves(named or x), named.get("attention_mask")
    if mask is None and padding is not None and not parts[0].is_floating_point():
        mask = parts[0] != padding
    halves = []
    for stream, part in enumerate(parts):
        values = part.detach().reshape(len(part), -1).float().nan_to_num(1e38)
        if mask is not None and mask.dim() == 2 and mask.shape == part.shape:
            places = mask.byte().argmax(1, keepdim=True) + torch.arange(mask.shape[1], device=mask.device)
            values = (values * mask).gather(1, places % mask.shape[1])
        bits = (values + 0.0).view(torch.int32)  # adding zero turns −0 into 0
        terms = bits * _multipliers(bits.shape[1], stream).to(bits.device)
        # A sequence's second half may be all padding, so its tokens take turns.
        split = terms.tensor_split(2, 1) if mask is None else (terms[:, ::2], terms[:, 1::2])
        halves.append(torch.stack([half.sum(1) for half in split], 1))
    return torch.stack(halves).sum(0).cpu()


def _count_repeats(x: Tensor) -> int:
    plain = np.nan_to_num(x.double().numpy(), nan=1e38) + 0.0  # one spelling for a gap, and for zero
    return len(x) - len({row.tobytes() for row in plain})


def repeats_by_chance(x: Tensor, one_hot: bool = False) -> bool:
    """Say whether rows [rows, columns] still repeat once each column is shuffled on its own.

    If they are ``one_hot``, the columns of zeros and ones stay together, as a category's must.
    """
    if not (repeats := _count_repeats(x)):
        return False
    shuffled, random = x.clone(), generator("copies")
    for column in shuffled.T:
        if not (one_hot and ((column == 0) | (column == 1)).all()):
            column.copy_(column[torch.randperm(len(x), generator=random)])
    return _count_repeats(shuffled) > BY_CHANCE * repeats


def _example_hashes(keys: Tensor, targets: Tensor) -> Tensor:
    return keys.sum(1) ^ (row_keys(targets).sum(1) >> 1)  # shifted, so as not to cancel an equal input


def are_distinctive(keys: Tensor, targets: Tensor) -> bool:
    """Say whether equal rows are copies, which they are if half of the values already tell examples apart.

    Where rows are equal by chance, many others differ in just one value, or only in their targets.
    """
    fewer, more = sorted(len(half.unique()) for half in keys.T)
    return fewer > 1 and more >= DISTINCTIVE * len(_example_hashes(keys, targets).unique())


def without_copies(keys: Tensor, targets: Tensor) -> Tensor:
    """Return the indices of the examples that are no copy of an earlier one, given their ``row_keys``."""
    if not are_distinctive(keys, targets):
        return torch.arange(len(keys))
    return torch.from_numpy(np.sort(np.unique(_example_hashes(keys, targets), return_index=True)[1]))
