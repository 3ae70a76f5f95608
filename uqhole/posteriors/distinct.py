"""Counting copies of a row once.

A copy is no new evidence. It would also predict its twin perfectly when that is left out, so that the noise
and the amplitude would seem to be nothing. Rows that are equal by chance, as in a table of a few categories,
are evidence, and stay.
"""

import numpy as np
import torch
from torch import Tensor

from uqhole.core.batch import Pairs
from uqhole.core.repeats import repeats_by_chance
from uqhole.core.seeds import generator
from uqhole.posteriors.points import RowSample, digests
from uqhole.posteriors.views import ChosenRows

FEWEST_COPIES = 0.01  # the share of the rows that is worth two more passes
MOST_DISPUTED = 0.1  # the share of the repeated inputs that may have several targets


def _keys(x: Tensor, y: Tensor) -> Tensor:
    return digests(torch.column_stack([x.flatten(1).cpu().double(), y.cpu().double()]), generator("copies"))


def has_copies(sample: RowSample) -> bool:
    x, y = sample.x[: sample.uniform].flatten(1), sample.y[: sample.uniform]
    counts = digests(x, generator("copies")).unique(return_counts=True)[1]
    repeats, disputed = len(x) - len(counts), len(_keys(x, y).unique()) - len(counts)
    # A sample shows a copy only if it also has the original.
    if repeats * sample.count < FEWEST_COPIES * len(x) ** 2 or disputed > MOST_DISPUTED * (counts > 1).sum():
        return False
    return not repeats_by_chance(x.cpu(), one_hot=True)


def without_copies(batches: Pairs) -> ChosenRows:
    """Keep only the first of each set of copies."""
    keys = torch.cat([_keys(x, y) for x, y in batches])
    return ChosenRows(batches, torch.from_numpy(np.sort(np.unique(keys, return_index=True)[1])))
