"""What the training inputs spanned, and so which rows no model has grounds to answer.

A classifier's samples all agree far from the data, so epistemic uncertainty alone would miss such rows.
"""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

REACH = (0.5, 5.0)
"""A value is far once it lies this many widths of its range outside it: at the least, and at the most."""
ORDINARY_SHARE = 0.025  # of ordinary rows, that may be far before the reach grows
ROUNDING = 1e-6


def extents(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's lowest and highest values [rows, count]: by feature, by sensor, or over all of it."""
    if x.dim() == 2:
        return x[:, :count], x[:, :count]
    values = x.flatten(1)[..., None] if count == 1 else x
    return values.amin(1), values.amax(1)


@dataclass(frozen=True)
class Ranges:
    """Plain values, one for each number of an input and one for each categorical column after those.

    Attributes:
        lower, upper: The limits beyond which a value is far.
        low, high: The least and the most that training had. Both are its mean, if only that is known.
        gaps: Whether training had a gap there.
        categories: Whether training had each code.
        gap_codes: The code that stands for a gap, or −1.
    """

    lower: list[float]
    upper: list[float]
    low: list[float]
    high: list[float]
    gaps: list[bool]
    categories: list[list[bool]] = field(default_factory=list)
    gap_codes: list[int] = field(default_factory=list)

    @classmethod
    def fit(cls, x: Tensor, levels: list[int], gap_codes: list[int]) -> "Ranges":
        """To raw inputs, whose last columns hold the codes of categories with this many ``levels``."""
        count = x.shape[1] - len(levels) if x.dim() == 2 else x.shape[2] if x.dim() == 3 else 1
        lows, highs = (e if e.is_floating_point() else e.float() for e in extents(x, count))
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
        limits = _limits(low, high, reach, flat_width)
        return cls(*limits, low.tolist(), high.tolist(), lows.isnan().any(0).tolist(), seen, gap_codes)

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> "Ranges":
        """For inputs of which only the extremes were kept."""
        low, high = low.cpu().double(), high.cpu().double()
        limits = _limits(low, high, REACH[0], float((high - low).max()))
        return cls(*limits, low.tolist(), high.tolist(), [False] * len(low))

    def faults(self, x: Tensor) -> dict[str, Tensor]:
        """Masks [rows, columns] of the values that are ``far``, a new ``gap`` or an ``unknown`` category.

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
            "far": (lows < lows.new_tensor(self.lower)) | (highs > highs.new_tensor(self.upper)),
            "gap": missing & ~missing.new_tensor(self.gaps),
            "unknown": torch.stack(unknown, 1) if unknown else missing[:, :0],
        }

    def outside(self, x: Tensor) -> Tensor:
        """Whether each row has any of those."""
        return torch.cat(list(self.faults(x).values()), 1).any(1)


class Extremes:
    """The running extremes of a user's own training batches, whose axes beyond the features are unknown."""

    def __init__(self, known: Ranges | None = None) -> None:
        self.found = known and (torch.tensor(known.low), torch.tensor(known.high))

    def add(self, x: Tensor) -> None:
        lows, highs = extents(x.detach(), x.shape[1] if x.dim() == 2 else 1)
        low, high = lows.amin(0), highs.amax(0)
        self.found = (
            (low.fmin(self.found[0].to(x)), high.fmax(self.found[1].to(x))) if self.found else (low, high)
        )

    @property
    def ranges(self) -> Ranges | None:
        return Ranges.between(*self.found) if self.found else None


def _two_highest(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each column's highest value, its next, and the row of the first. A column of gaps counts as 0."""
    top = values.nan_to_num(-math.inf).topk(min(len(values), 2), dim=0)
    first = top.values[0].double().nan_to_num(neginf=0)
    return first, top.values[-1].double().where(top.values[-1].isfinite(), first), top.indices[0]


def _limits(low: Tensor, high: Tensor, reach: float, flat_width: float) -> tuple[list[float], list[float]]:
    margin = reach * (high - low).where(high > low, flat_width) + ROUNDING * low.abs().maximum(high.abs())
    return (low - margin).tolist(), (high + margin).tolist()
