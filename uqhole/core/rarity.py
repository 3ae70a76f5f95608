"""Values that so few rows have that they could be one person's, and that are therefore never stored."""

from typing import Any

import torch
from torch import Tensor

from uqhole.core.robust import blocks_of

FEWEST_ROWS = 5

Grids = dict[int, list[float]]
"""For each sparse column, by its index: the origin and the step of the grid that it is rounded to."""


def is_rare(count: Any, rows: int) -> Any:
    """Tell whether each ``count`` is under FEWEST_ROWS, and is at most about a tenth of the ``rows``."""
    return count < min(FEWEST_ROWS, rows / 9)


def _usual_values(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Give the origin of each of [columns, rows], and count the rows that have another value."""
    medians = columns.nanmedian(1, keepdim=True).values
    origins = medians.where(~is_rare((columns == medians).sum(1, keepdim=True), columns.shape[1]), 0)
    return origins[:, 0], ((columns != origins) & ~columns.isnan()).sum(1)


def sparse_grids(x: Tensor) -> Grids:
    """Choose a coarse grid for each column of [rows, columns] in which few rows differ from the others.

    Any sum over such a column, such as its mean, would give those rows' values back. The origin is the value
    that the other rows share, or 0 if they have gaps. The step is the power of two just below the greatest
    distance from it.
    """
    origins, counts = map(torch.cat, zip(*map(_usual_values, blocks_of(x)), strict=True))
    grids = {}
    for column in ((counts > 0) & is_rare(counts, len(x))).nonzero()[:, 0].tolist():
        distances = (x[:, column].double() - origins[column]).abs().nan_to_num()
        step = 2 ** distances.max().log2().floor()
        if (distances % step).any():  # which a flag of 0 or 1 has not
            grids[column] = [float(origins[column]), float(step)]
    return grids


def on_grids(x: Tensor, grids: Grids) -> Tensor:
    """Round each column of [rows, columns] that has a grid to the nearest point of it."""
    if not grids:
        return x
    origins, steps = x.new_tensor([grids.get(column, [0, 0]) for column in range(x.shape[1])]).T
    return torch.where(steps > 0, origins + ((x - origins) / steps).round() * steps, x)
