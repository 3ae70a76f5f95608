"""Whether confidence matches accuracy."""

import torch
from torch import Tensor

LEVELS = torch.linspace(0.001, 0.999, 20, dtype=torch.float64)
"""The levels p of a regression's calibration curve."""


def reliability(confidence: Tensor, correct: Tensor, bins: int = 15) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean confidence, the accuracy and the share of the examples in each occupied bin.

    The bins are equal parts of [0, 1], and the last one holds 1.
    """
    confidence = confidence.double()
    which = (confidence * bins).long().clamp(max=bins - 1)
    columns = torch.stack([confidence, correct.double(), torch.ones_like(confidence)], dim=1)
    sums = columns.new_zeros(bins, 3).index_add_(0, which, columns)
    confidences, hits, counts = sums[sums[:, 2] > 0].T
    return confidences / counts, hits / counts, counts / len(confidence)


def expected_calibration_error(confidence: Tensor, correct: Tensor, bins: int = 15) -> Tensor:
    """Sum share · |accuracy − mean confidence| over the bins."""
    mean_confidence, accuracy, share = reliability(confidence, correct, bins)
    return (share * (accuracy - mean_confidence).abs()).sum()


def ece_floor(confidence: Tensor, bins: int = 15) -> Tensor:
    """Estimate the mean ECE that sampling noise gives a calibrated model with these confidences.

    A bin's hits are taken as X ~ Binomial(n, p), with p its mean confidence. By de Moivre's formula,
    E|X − np| = 2k (1 − p) P(X = k), where k = ⌊np⌋ + 1.
    """
    p, _, share = reliability(confidence, confidence, bins)
    n = (share * len(confidence)).round()
    k = ((n * p).floor() + 1).minimum(n)
    ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
    log_terms = ways + k.xlogy(p) + (n - k + 1).xlogy((1 - p).clamp(min=0))
    return (2 * k * log_terms.exp()).sum() / len(confidence)


def calibration_curve(quantiles: Tensor) -> Tensor:
    """Compute C(p) [..., levels], the share of ``quantiles`` [..., examples] up to each level p.

    A quantile is a prediction's distribution function at its target.
    """
    return (quantiles[..., None] <= LEVELS.to(quantiles.device)).sum(-2).double() / quantiles.shape[-1]


def curve_error(curve: Tensor) -> Tensor:
    """Average (C(p) − p)² over the levels of curves [..., levels] (Kuleshov et al., 2018)."""
    return (curve - LEVELS.to(curve.device)).square().mean(-1)


def expected_error(examples: int) -> Tensor:
    """Return a perfect model's mean ``curve_error`` on N independent examples, mean p(1 − p) / N."""
    return (LEVELS * (1 - LEVELS)).mean() / examples
