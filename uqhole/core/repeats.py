"""Telling copies of a row from rows that are equal by chance, as in a table of a few categories."""

import numpy as np
import torch
from torch import Tensor

from uqhole.core.seeds import generator

BY_CHANCE = 0.5  # the share of the repeats that independent columns may explain


def _count_repeats(x: Tensor) -> int:
    plain = np.nan_to_num(x.double().numpy(), nan=1e38) + 0.0  # one spelling for a gap, and for zero
    return len(x) - len({row.tobytes() for row in plain})


def repeats_by_chance(x: Tensor, one_hot: bool = False) -> bool:
    """Whether rows [rows, columns] still repeat once each column is shuffled on its own.

    If they are ``one_hot``, the columns of zeros and ones stay together, as a category's must.
    """
    if not (repeats := _count_repeats(x)):
        return False
    shuffled, random = x.clone(), generator("copies")
    for column in shuffled.T:
        if not (one_hot and ((column == 0) | (column == 1)).all()):
            column.copy_(column[torch.randperm(len(x), generator=random)])
    return _count_repeats(shuffled) > BY_CHANCE * repeats
