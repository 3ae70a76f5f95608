"""Novelty: how seldom a familiar row is as uncertain as this one, by each of several measures.

Each measure gives −log p, where p is the share of held-out rows that lie higher. Novelty is their sum, which
is Fisher's rule for joining p-values. The measures fail in different places: a classifier's mutual
information is 0 wherever it is sure, and a posterior's variance is low between two known classes.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from uqhole.metrics.flags import ROUNDING
from uqhole.metrics.uncertainty import Scores, in_float64

MEASURES = ("epistemic", "unexplained", "distance")
SHARES = (0.95, 0.75, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01)
FEWEST_ABOVE = 4
SMALLEST = 1e-300

Tail = dict[str, list[float]]
"""−log p as a broken line in a measure's logarithm: its ``knots``, and the ``slopes`` after each."""


def tail_of(values: Tensor) -> Tail:
    """Describe held-out rows' values. Beyond the last knot p falls as a power, so far rows do not tie."""
    logs = values.double().clamp(min=SMALLEST).log().numpy()
    shares = np.array([share for share in SHARES if share * len(logs) >= FEWEST_ABOVE] or SHARES[:1])
    knots = np.quantile(logs, 1 - shares)
    # Between tied knots p falls at once. That is put beyond the reach of the tied rows' rounding.
    if (np.diff(knots) < ROUNDING).any():
        knots += ROUNDING * np.arange(1, len(shares) + 1)
    top = np.sort(logs)[-max(len(logs) // 4, 2) :]
    last = 1 / max(float((top - top[0]).mean()), 1e-3)  # Hill's estimate of the power
    slopes = [*(np.diff(-np.log(shares)) / np.diff(knots)).tolist(), last]
    return {"knots": knots.tolist(), "slopes": slopes}


def surprise(values: Tensor, tail: Tail) -> Tensor:
    """Return −log p for each value."""
    logs = in_float64(values).clamp(min=SMALLEST).log()[:, None]
    knots, slopes = logs.new_tensor(tail["knots"]), logs.new_tensor(tail["slopes"])
    within = torch.minimum(logs, logs.new_tensor([*tail["knots"][1:], math.inf]))
    # Below the first knot it still rises, so that rows keep their order there too.
    below = -math.log(SHARES[0]) * (logs[:, 0] - knots[0]).clamp(max=0).exp()
    return below + ((within - knots).clamp(min=0) * slopes).sum(1)


def novelty(scores: Scores, tails: Mapping[str, Tail] | None) -> Tensor:
    """Add up the surprises. With no held-out rows to compare with, it is the epistemic uncertainty itself."""
    if not tails:
        return scores["epistemic"]
    return torch.stack([surprise(scores[name], tail) for name, tail in tails.items()]).sum(0)
