"""The promise: epistemic uncertainty says how far more data can still move a prediction.

For a well-specified Bayesian model the chain rule gives E KL(p̄′ ‖ p̄) = I − E I′ ≤ I, where I is the mutual
information and primes mark the model after more data. In regression, E (μ̄′ − μ̄)² ≤ the epistemic variance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from uqhole.metrics.panel import first_in_line
from uqhole.metrics.uncertainty import Scores, in_float64

MOST_VALUES = 100_000
FEWEST_ROWS = 200
SMALLEST_PROBABILITY = 1e-7  # or a single 0 would make the whole move infinite
CLOSED_FORM = 10**9  # samples, as which one counts
FLOOR = 1e-9
"""Epistemic uncertainty up to this is rounding. In regression it is a share of the total variance."""


@dataclass(frozen=True)
class Means:
    """Holds what the promise needs of one model on some test inputs, in at most about 400 kB.

    ``mean`` is log p̄ [rows, classes], or μ̄ [rows, 1]. ``epistemic`` is in nats, or a variance, and ``floor``
    is its rounding. ``rows`` say which inputs these are.
    """

    rows: np.ndarray
    mean: np.ndarray
    epistemic: np.ndarray
    samples: int
    floor: float

    @classmethod
    def of(
        cls,
        panel: Scores,
        promise: Callable[[Tensor], tuple[Tensor, Tensor, float]],
        index: Tensor | None = None,
    ) -> "Means":
        """Apply a likelihood's ``promise`` to a panel. ``index`` gives each example its source row."""
        room = max(MOST_VALUES // panel["samples"].shape[-1], FEWEST_ROWS)
        kept = first_in_line(panel["row"], room)
        rows, samples = panel["row"][kept], in_float64(panel["samples"][kept]).transpose(0, 1)
        mean, epistemic, floor = promise(samples)
        rows, count = rows if index is None else index[rows], len(samples)
        if "epistemic" in panel and panel["epistemic"].any():
            epistemic, count = panel["epistemic"][kept] * math.log(mean.shape[1]), CLOSED_FORM
        return cls(rows.numpy(), mean.numpy(), epistemic.numpy(), count, floor)

    def of_target(self, index: int) -> "Means":
        return replace(self, mean=self.mean[:, index], epistemic=self.epistemic[:, index])


def overconfidence(earlier: Means, later: Means) -> tuple[float, float]:
    """Divide the mean move by the mean promise, and give its standard error. No shared rows give NaN.

    K samples understate I by (K − 1) / K, and their noise alone moves each mean by about I / K. Both are
    corrected, exactly in regression and to second order for classes.
    """
    if earlier.mean.ndim == 3:  # several quantities, each in its own units
        targets = ([m.of_target(k) for m in (earlier, later)] for k in range(earlier.mean.shape[1]))
        ratio, error = np.mean([overconfidence(*pair) for pair in targets], 0)
        return float(ratio), float(error)
    _, first, second = np.intersect1d(earlier.rows, later.rows, return_indices=True)
    if len(first) < 2 or earlier.samples < 2:
        return math.nan, math.nan
    before, after = earlier.mean[first].astype(float), later.mean[second].astype(float)
    if before.shape[1] == 1:
        moved = (after - before)[:, 0] ** 2
    else:
        before, after = (logs.clip(math.log(SMALLEST_PROBABILITY)) for logs in (before, after))
        moved = (np.exp(after) * (after - before)).sum(1)
    noise = earlier.epistemic[first] / (earlier.samples - 1)
    moved = moved - noise - later.epistemic[second] / max(later.samples - 1, 1)
    promised = earlier.samples * noise
    unit = max(promised.mean(), earlier.floor)
    ratio = max(moved.mean() / unit, 0)
    return float(ratio), float((moved - ratio * promised).std(ddof=1) / unit / math.sqrt(len(moved)))
