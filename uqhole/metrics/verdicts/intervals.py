"""Intervals for many comparisons that each have few seeds, and one finite test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

ERROR_RATE = 0.05
# The weight, in degrees of freedom, that the other comparisons' variance has beside a comparison's own.
BORROWED = 4
MOST_SEEDS = 1000
MOST_GROWTH = 1000  # of the test set


@dataclass(frozen=True)
class Estimate:
    """A mean over ``seeds``, which scatter by ``spread``, on a test set whose own noise is ``test_error``.

    It is one of ``among`` comparisons.
    """

    mean: float
    spread: float
    seeds: int
    freedom: float
    test_error: float
    among: int

    def _parts(self, rate: float, seeds: int) -> tuple[float, float]:
        freedom = self.freedom + seeds - self.seeds
        of_seeds = float(stdtrit(freedom, 1 - rate)) * self.spread / math.sqrt(seeds) if self.spread else 0
        return of_seeds, float(ndtri(1 - rate)) * self.test_error

    @property
    def margin(self) -> float:
        """One-sided, for this comparison alone."""
        return math.hypot(*self._parts(ERROR_RATE, self.seeds))

    @property
    def joint_margin(self) -> float:
        """The same for all the comparisons at once, by Bonferroni's correction."""
        return math.hypot(*self._parts(ERROR_RATE / self.among, self.seeds))

    def needs(self, distance: float, jointly: bool) -> tuple[int, float] | None:
        """The seeds, and the factor on the test set, that bring the margin under ``distance``, if any do."""
        rate = ERROR_RATE / self.among if jointly else ERROR_RATE
        of_seeds, of_test = self._parts(rate, self.seeds)
        # The test set gets half of the room, or all that the seeds leave; the seeds then get the rest.
        room = max(distance**2 - of_seeds**2, distance**2 / 2)
        if of_test**2 > MOST_GROWTH * room or not room:
            return None
        growth = max(of_test**2 / room, 1)
        left = math.sqrt(max(distance**2 - of_test**2 / growth, 0)) * (1 + 1e-9)
        enough = (n for n in range(self.seeds, MOST_SEEDS) if self._parts(rate, n)[0] <= left)
        return next(((seeds, growth) for seeds in enough), None)


def estimate(
    comparisons: Sequence[np.ndarray], independent: int, test_errors: Sequence[float] | None = None
) -> list[Estimate]:
    """Each comparison has a value for each seed, and ``independent`` of them are not sums of others.

    Two or three seeds say little about a variance, so each is moderated towards the pooled one,
    as in Smyth (2004), but never lowered by it. With one seed throughout there is none to estimate.
    Seeds may share their test set, so its standard errors do not shrink with their number.
    """
    freedom = np.array([len(values) - 1 for values in comparisons])
    variance = own = np.array([values.var(ddof=1) if len(values) > 1 else 0 for values in comparisons])
    borrowed = np.clip(freedom.sum() * independent / len(comparisons) - freedom, 0, BORROWED)
    if freedom.any():
        pooled = np.average(own, weights=freedom)
        variance = np.maximum(own, (freedom * own + borrowed * pooled) / (freedom + borrowed))
    errors = test_errors or [0.0] * len(comparisons)
    return [
        Estimate(
            float(values.mean()), math.sqrt(scatter), len(values), float(degrees), error, len(comparisons)
        )
        for values, scatter, degrees, error in zip(
            comparisons, variance, freedom + borrowed, errors, strict=True
        )
    ]
