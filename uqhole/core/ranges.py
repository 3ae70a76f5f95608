"""What the training inputs spanned, and so which rows no model has grounds to answer.

A classifier's samples all agree far from the data, so epistemic uncertainty alone would miss such rows.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from uqhole.core.rarity import Grids, on_grids, sparse_grids
from uqhole.core.robust import blocks_of, coarse_steps, robust_scores

REACH = (0.5, 5.0)
"""A value is far once it lies this many widths of its range outside it: at the least, and at the most."""
ORDINARY_SHARE = 0.025  # of ordinary rows, that may be far before the reach grows
ROUNDING = 1e-6
OUTLYING = 16.0  # robust deviations, beyond which a training value does not stretch its column's range
FEWEST_OUTLIERS, LONE_SHARE = 3, 0.005


def extents(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Give each row's lowest and highest values [rows, count]: by feature, by sensor, or over all of it."""
    if x.dim() == 2:
        return x[:, :count], x[:, :count]
    values = x.flatten(1)[..., None] if count == 1 else x
    return values.amin(1), values.amax(1)


@dataclass(frozen=True)
class Ranges:
    """Holds the training range of each number of an input, and the known codes of each category.

    Attributes:
        lower, upper: The limits beyond which a value is far.
        low, high: The least and the most that training had, rounded outwards. Both are its mean, if
            only that is known.
        gaps: Whether training had a gap there.
        categories: Whether training had each code.
        gap_codes: The code that stands for a gap, or −1.
        outliers: For each column that had values far from its others, by its place: the intervals in which
            several of those lay, and which are therefore not far.
        empty: The columns in which training had only gaps.
    """

    lower: list[float]
    upper: list[float]
    low: list[float]
    high: list[float]
    gaps: list[bool]
    categories: list[list[bool]] = field(default_factory=list)
    gap_codes: list[int] = field(default_factory=list)
    outliers: dict[int, list[list[float]]] = field(default_factory=dict)
    empty: list[int] = field(default_factory=list)

    @classmethod
    def fit(cls, x: Tensor, levels: list[int], gap_codes: list[int]) -> "Ranges":
        """Fit ranges to raw inputs, whose last columns hold codes of categories with this many ``levels``."""
        count = x.shape[1] - len(levels) if x.dim() == 2 else x.shape[2] if x.dim() == 3 else 1
        lows, highs = (e if e.is_floating_point() else e.float() for e in extents(x, count))
        gaps = lows.isnan().any(0).tolist()
        empty = lows.isnan().all(0).nonzero()[:, 0].tolist()
        outliers: dict[int, list[list[float]]] = {}
        grids: Grids = {}
        if x.dim() == 2:
            grids = sparse_grids(lows)
            lows, outliers = _without_outliers(on_grids(lows, grids))
            highs = lows
        elif x.dim() == 3:
            ends, outliers = _without_outliers(torch.cat([lows, highs]))
            lows, highs = ends.chunk(2)
        (low, below, lowest), (high, above, highest) = _two_highest(-lows), _two_highest(highs)
        low, below = -low, -below
        # How far each extreme lies outside the other rows, as a new row's would: leaving one out.
        overshoots, widths = (
            torch.stack([below - low, high - above]),
            torch.stack([high - below, above - low]),
        )
        rows = torch.stack([lowest, highest])
        # In sparse data, such as counts of words, it is ordinary for a constant column to stir.
        stirs = len(rows[(overshoots > 0) & (widths == 0)].unique()) > max(ORDINARY_SHARE * len(x), 1)
        flat_width = float((high - low).max()) if stirs else 0.0
        reaches = (overshoots / widths.where(widths > 0, flat_width)).nan_to_num(0).flatten()
        by_row = reaches.new_zeros(len(x)).scatter_reduce(0, rows.flatten(), reaches, "amax")
        reach = float(by_row.topk(int(ORDINARY_SHARE * len(x)) + 1).values[-1].clamp(*REACH))
        seen = [torch.isin(torch.arange(n), x[:, count + place]).tolist() for place, n in enumerate(levels)]
        for column, (origin, step) in grids.items():  # so that the range holds the values before rounding
            if low[column] != origin:
                low[column] -= step / 2
            if high[column] != origin:
                high[column] += step / 2
        return cls(*_limits(low, high, reach, flat_width), gaps, seen, gap_codes, outliers, empty)

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> "Ranges":
        """Make ranges for inputs of which only the extremes were kept."""
        low, high = low.cpu().double(), high.cpu().double()
        return cls(*_limits(low, high, REACH[0], float((high - low).max())), [False] * len(low))

    def faults(self, x: Tensor) -> dict[str, Tensor]:
        """Mark the values [rows, columns] that are ``far``, a new ``gap`` or an ``unknown`` category.

        ``blank`` [rows, 1] marks the rows with no value at all.
        """
        count = len(self.lower)
        lows, highs = extents(x, count)
        lows, highs = (e if e.is_floating_point() else e.float() for e in (lows, highs))
        missing, codes = lows.isnan(), x[:, count:] if x.dim() == 2 else lows[:, :0]
        unknown = [
            ~torch.tensor([*seen, False], device=x.device)[
                codes[:, place].nan_to_num(-1).clamp(-1, len(seen)).long()
            ]
            for place, seen in enumerate(self.categories)
        ]
        return {
            "blank": torch.cat([missing, codes == codes.new_tensor(self.gap_codes)], 1).all(1, keepdim=True),
            "far": ((lows < lows.new_tensor(self.lower)) & ~self._among_outliers(lows))
            | ((highs > highs.new_tensor(self.upper)) & ~self._among_outliers(highs)),
            "gap": missing & ~missing.new_tensor(self.gaps),
            "unknown": torch.stack(unknown, 1) if unknown else missing[:, :0],
        }

    def _among_outliers(self, values: Tensor) -> Tensor:
        """Mark the values [rows, columns] that lie in an interval of their column's ``outliers``."""
        found = torch.zeros_like(values, dtype=torch.bool)
        for turn in range(max(map(len, self.outliers.values()), default=0)):
            each = (
                [*self.outliers.get(n, [])[turn:], [math.inf, -math.inf]][0] for n in range(len(self.lower))
            )
            ends = values.new_tensor(list(each))
            found = found | ((values >= ends[:, 0]) & (values <= ends[:, 1]))
        return found

    def outside(self, x: Tensor) -> Tensor:
        """Tell whether each row has any of the ``faults``."""
        return torch.cat(list(self.faults(x).values()), 1).any(1)


class Extremes:
    """The running extremes of a user's own training batches, whose axes beyond the features are unknown."""

    def __init__(self, known: Ranges | None = None) -> None:
        self.found = known and (torch.tensor(known.low), torch.tensor(known.high))
        self._known = known  # which would be rounded a second time

    def add(self, x: Tensor) -> None:
        lows, highs = extents(x.detach(), x.shape[1] if x.dim() == 2 else 1)
        low, high, self._known = lows.amin(0), highs.amax(0), None
        self.found = (
            (low.fmin(self.found[0].to(x)), high.fmax(self.found[1].to(x))) if self.found else (low, high)
        )

    @property
    def ranges(self) -> Ranges | None:
        return self._known or (Ranges.between(*self.found) if self.found else None)


def _without_outliers(x: Tensor) -> tuple[Tensor, dict[int, list[list[float]]]]:
    """Put NaN for the values of [rows, columns] that lie far from their column's others, and group those.

    A group holds values that are within a factor of two in their distance. Lone outliers stay in where they
    are common, since new rows will then have them too.
    """
    grouped: list[tuple[int, np.ndarray]] = []
    lone: list[tuple[int, np.ndarray]] = []
    first = 0
    for block in blocks_of(x):
        scores = robust_scores(np.array(block.numpy(), np.float64, order="C"))
        for place in np.flatnonzero((abs(scores) > OUTLYING).any(1)).tolist():
            rows = np.flatnonzero(abs(scores[place]) > OUTLYING)
            octaves = np.sign(scores[place, rows]) * np.floor(np.log2(abs(scores[place, rows])))
            for own in (rows[octaves == octave] for octave in np.unique(octaves)):
                (grouped if len(own) >= FEWEST_OUTLIERS else lone).append((first + place, own))
        first += len(block)
    lone = lone if sum(len(rows) for _, rows in lone) <= max(LONE_SHARE * len(x), 2) else []
    outliers: dict[int, list[list[float]]] = {place: [] for place, _ in (*grouped, *lone)}
    x = x.clone() if outliers else x
    for place, rows in grouped:
        low, high = x[rows, place].double().aminmax()
        step = coarse_steps(low.abs().maximum(high.abs()))
        low, high = ((end / step).round() * step for end in (low, high))
        outliers[place].append([float(low - (high - low) / 2 - step), float(high + (high - low) / 2 + step)])
    for place, rows in (*grouped, *lone):
        x[rows, place] = math.nan
    return x, outliers


def _two_highest(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Find each column's highest value, its next, and the row of the first. A column of gaps counts as 0."""
    top = values.nan_to_num(-math.inf).topk(min(len(values), 2), dim=0)
    first = top.values[0].double().nan_to_num(neginf=0)
    return first, top.values[-1].double().where(top.values[-1].isfinite(), first), top.indices[0]


def _limits(
    low: Tensor, high: Tensor, reach: float, flat_width: float
) -> tuple[list[float], list[float], list[float], list[float]]:
    """Give the ``lower`` and ``upper`` limits, and ``low`` and ``high``, of columns with these extremes."""
    varies, steps = high > low, coarse_steps(high - low)
    low = ((low / steps + ROUNDING).floor() * steps).where(varies, low)
    high = ((high / steps - ROUNDING).ceil() * steps).where(varies, high)
    margin = reach * (high - low).where(varies, flat_width) + ROUNDING * low.abs().maximum(high.abs())
    return (low - margin).tolist(), (high + margin).tolist(), low.tolist(), high.tolist()
