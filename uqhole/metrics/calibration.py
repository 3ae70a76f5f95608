"""Whether confidence matches accuracy."""

import torch
from torch import Tensor


def reliability(confidence: Tensor, correct: Tensor, bins: int = 15) -> tuple[Tensor, Tensor, Tensor]:
    """Mean confidence, accuracy and share of the examples in each occupied bin.

    The bins are equal parts of [0, 1], and the last one holds 1.
    """
    confidence = confidence.double()
    which = (confidence * bins).long().clamp(max=bins - 1)
    columns = torch.stack([confidence, correct.double(), torch.ones_like(confidence)], dim=1)
    sums = columns.new_zeros(bins, 3).index_add_(0, which, columns)
    confidences, hits, counts = sums[sums[:, 2] > 0].T
    return confidences / counts, hits / counts, counts / len(confidence)


def expected_calibration_error(confidence: Tensor, correct: Tensor, bins: int = 15) -> Tensor:
    """Σ over the bins of share · |accuracy − mean confidence|."""
    mean_confidence, accuracy, share = reliability(confidence, correct, bins)
    return (share * (accuracy - mean_confidence).abs()).sum()


def regression_calibration_error(quantiles: Tensor) -> Tensor:
    """The mean of (C(p) − p)² at 20 even levels p from 0.001 to 0.999 (Kuleshov et al., 2018).

    ``quantiles`` is each prediction's distribution function at its target; C(p) is their share up to p.
    """
    levels = torch.linspace(0.001, 0.999, 20).to(quantiles)
    return ((quantiles[:, None] <= levels).double().mean(0) - levels).square().mean()
