"""How the training rows were spread over each column, to set later batches against."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uqhole.core.rarity import on_grids, sparse_grids
from uqhole.core.repeats import row_keys, without_copies
from uqhole.core.robust import coarse_steps

QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
UNKNOWN = -1.0  # the code of a category that training never had
BELOW, EQUAL, MISSING = range(3)


@dataclass(frozen=True)
class Profile:
    """Holds conditions on raw inputs, each with its column's index, its kind and its value.

    ``counts`` are how many of the ``rows`` met each.
    """

    places: list[int]
    kinds: list[int]
    values: list[float]
    counts: list[int]
    rows: int

    @classmethod
    def fit(cls, x: Tensor, numbers: int, gaps_only: list[int]) -> "Profile | None":
        """Profile raw rows, whose first columns are ``numbers``, and whose others are category codes.

        Of dates and texts, it watches the ``gaps_only``. Copies, as from oversampling, count once.
        """
        if x.dim() != 2:
            return None
        x, conditions = x[without_copies(row_keys(x), torch.zeros(len(x)))].double(), []
        edges = _edges(on_grids(x, sparse_grids(x))[:, :numbers]).T.tolist() if numbers else []
        for place in range(x.shape[1]):
            if place < numbers:
                below = () if place in gaps_only else dict.fromkeys(edges[place])
                conditions += [*((place, BELOW, edge) for edge in below), (place, MISSING, 0.0)]
            else:
                conditions += [(place, EQUAL, code) for code in sorted({UNKNOWN, *x[:, place].tolist()})]
        places, kinds, values = map(list, zip(*conditions, strict=True)) if conditions else ([], [], [])
        return cls(places, kinds, values, cls(places, kinds, values, [], 0).count(x).tolist(), len(x))

    def count(self, x: Tensor) -> Tensor:
        """Count the rows that meet each condition."""
        # In float32, so that a value meets the same conditions in either precision.
        cells, values = x.float()[:, self.places], torch.tensor(self.values).float()
        kinds = torch.tensor(self.kinds)
        matches = torch.where(kinds == EQUAL, cells == values, cells.isnan())
        return torch.where(kinds == BELOW, cells <= values, matches).sum(0)


def _edges(x: Tensor) -> Tensor:
    """Return the quantiles [quantiles, columns], rounded up so that they are no row's exact values."""
    edges = x.nanquantile(x.new_tensor(QUANTILES), 0, interpolation="midpoint")
    steps = coarse_steps(widths := edges[-1] - edges[0])
    return ((edges / steps).ceil() * steps).where(widths > 0, edges)
