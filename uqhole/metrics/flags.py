"""The novelty above which a row is flagged, and the uncertainties that a batch is monitored against."""

import math

import numpy as np
from torch import Tensor

FLAGGED_SHARE = 0.05
MOST_REFERENCES = 2000
ROUNDING = 1e-5  # so that a row which ties with a limit is inside in float32 too, as in an exported file


def threshold_of(novelty: Tensor, outside: Tensor) -> float:
    """Set the threshold from held-out rows, so that 5% of new rows are flagged.

    That counts those ``outside`` the training data, but uncertainty keeps at least half of the share.
    """
    taken = float(outside.double().mean()) * (not outside.all())
    share = max(FLAGGED_SHARE - taken, FLAGGED_SHARE / 2) / (1 - taken)
    inside = novelty[~outside] if taken else novelty
    # A new row passes the k-th highest of n with the chance k / (n + 1), which is Weibull's position.
    return float(np.quantile(inside.numpy(), max(1 - share, 0), method="weibull")) * (1 + ROUNDING)


def strangeness(epistemic: Tensor, outside: Tensor) -> Tensor:
    """Score rows for monitoring, so that those ``outside`` the training data come last."""
    return epistemic.double().nan_to_num(math.inf).masked_fill(outside, math.inf)


def reference_of(epistemic: Tensor, outside: Tensor) -> list[float]:
    """Return the sorted ``strangeness`` of held-out rows, or evenly spaced ranks among many."""
    values = strangeness(epistemic, outside).sort().values
    every = len(values) // MOST_REFERENCES + 1
    return values[every // 2 :: every].tolist()
