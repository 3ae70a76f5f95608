"""A mask that misses at most a stated share of a class, by conformal risk control.

With R(t) the mean share of the class that n held-out examples miss at the threshold t, it takes the highest t
for which (n·R(t) + 1) / (n + 1) is within the limit (Angelopoulos et al., 2024).
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import listed, require

# Even steps of the logit, since a network's probabilities crowd at both ends.
THRESHOLDS = torch.cat([torch.zeros(1), torch.linspace(-39, 16, 1101).sigmoid()])


def share_below(probabilities: Tensor) -> Tensor:
    """Return the share of these probabilities that lies below each of the ``THRESHOLDS``, or NaN for none."""
    places = torch.bucketize(probabilities.cpu().float(), THRESHOLDS, right=True)
    return places.bincount(minlength=len(THRESHOLDS) + 1).cumsum(0)[:-1] / len(probabilities)


@dataclass(frozen=True)
class MissLimit:
    """Promises that ``covering`` misses at most ``max_missed`` of a class, on average over new examples.

    Attributes:
        max_missed: That share. Examples without the class do not count.
        of: The class, and ``index`` its place among the outputs.
        threshold: The probability of the class from which an element is covered.
        examples: How many held-out examples had the class.
        missed: The share that the predicted mask missed on those.
        growth: The size of the covering mask over that of the predicted one.
    """

    max_missed: float
    of: Any
    index: int
    threshold: float
    examples: int
    missed: float
    growth: float

    @classmethod
    def fit(cls, max_missed: float, of: Any, index: int, rows: dict[str, Tensor]) -> "MissLimit":
        """Fit to each example's ``share_below``: ``misses`` for the class, and ``areas`` for all."""
        has_class = ~rows["misses"][:, 0].isnan()
        count, needed = int(has_class.sum()), math.ceil(1 / max_missed - 1 - 1e-9)
        require(
            count >= needed,
            f"A limit of {max_missed:g} needs at least {needed} held-out examples that have the class "
            f"{listed([of])}, and there are {count}. Give more, or raise the limit.",
        )
        bounds = (rows["misses"][has_class].double().sum(0) + 1) / (count + 1)
        place = int((bounds <= max_missed + 1e-12).sum()) - 1
        predicted = float(rows["prediction"][:, index].mean())
        growth = float(1 - rows["areas"][:, place].mean()) / predicted if predicted else math.inf
        found, _, true = rows["counts"][has_class, :, index].T
        missed = float(1 - (found / true).mean())
        return cls(max_missed, of, index, float(THRESHOLDS[place]), count, missed, growth)

    def __str__(self) -> str:
        said = (
            f"On examples like these {self.examples:,}, `covering` misses at most "
            f"{100 * self.max_missed:.3g}% of the class {listed([self.of])} on average. The predicted mask "
            f"misses {self.missed:.1%}"
        )
        if not self.threshold:
            return f"{said}. With so few examples, `covering` has to cover everything: give more."
        return (
            f"{said}."
            if self.growth == math.inf
            else f"{said}, and `covering` is {self.growth:.2f} times its size."
        )
