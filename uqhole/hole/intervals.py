"""Intervals over seeds, for many comparisons that each have few seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05
# The weight, in degrees of freedom, that the other comparisons' variance has beside a comparison's own.
BORROWED = 4


@dataclass(frozen=True)
class Estimate:
    """A mean with two one-sided margins: for this comparison alone, and for all of them at once."""

    mean: float
    margin: float
    joint_margin: float


def estimate(comparisons: Sequence[np.ndarray], independent: int) -> list[Estimate]:
    """Each comparison has a value for each seed, and ``independent`` of them are not sums of others.

    Two or three seeds say little about a variance, so each is moderated towards the pooled one,
    as in Smyth (2004), but never lowered by it. The joint margin has Bonferroni's correction.
    With one seed throughout there is no variance to estimate, and both margins are 0.
    """
    freedom = np.array([len(values) - 1 for values in comparisons])
    means = [float(values.mean()) for values in comparisons]
    if not freedom.any():
        return [Estimate(mean, 0, 0) for mean in means]
    own = np.array([values.var(ddof=1) if len(values) > 1 else 0 for values in comparisons])
    pooled = np.average(own, weights=freedom)
    borrowed = np.clip(freedom.sum() * independent / len(comparisons) - freedom, 0, BORROWED)
    variance = np.maximum(own, (freedom * own + borrowed * pooled) / (freedom + borrowed))
    error = np.sqrt(variance / (freedom + 1))
    alone, joint = (stdtrit(freedom + borrowed, 1 - ERROR_RATE / n) * error for n in (1, len(comparisons)))
    return [Estimate(*values) for values in zip(means, alone.tolist(), joint.tolist(), strict=True)]
