"""A log scale for a skewed quantity that is never negative, such as a price.

An ``origin`` is (where 0 lies among the standardised targets, their mean's distance from there).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from uqhole.core.batch import Pairs

SHIFT = 0.05  # of the mean, so that 0 has a logarithm
SKEWED = 1.0


def to_log_scale(values: Tensor, origin: Tensor) -> tuple[Tensor, Tensor]:
    """Return the values on a log scale whose unit agrees at the mean, and what a unit is worth at each."""
    zero, mean = origin.to(values).unbind()
    ratios = ((values - zero).clamp(min=0) / mean + SHIFT) / (1 + SHIFT)
    return (1 + SHIFT) * mean * ratios.log(), ratios


def log_origin(targets: Tensor, zero: float) -> Tensor | None:
    """Return the origin of a log scale, if the targets are skewed and that scale halves their skewness."""
    targets = targets.double()
    origin = targets.new_tensor([zero, targets.mean() - zero])
    if not targets.min() > zero - 1e-5 or not _skewness(targets) > SKEWED:
        return None
    return origin if abs(_skewness(to_log_scale(targets, origin)[0])) < _skewness(targets) / 2 else None


def _skewness(values: Tensor) -> float:
    std, mean = torch.std_mean(values, correction=0)
    return float(((values - mean) / std).pow(3).mean())


@dataclass
class OnLogScale:
    """Gives batches with their targets on the log scale."""

    batches: Pairs
    origin: Tensor

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((z, to_log_scale(y, self.origin)[0]) for z, y in self.batches)
