"""How well a score ranks positives above negatives. Raw scores are ranked, with their ties."""

import torch
from torch import Tensor


def roc_curve(negatives: Tensor, positives: Tensor) -> tuple[Tensor, Tensor]:
    """Trace the false and true positive rates, from (0, 0) to (1, 1), as the threshold falls."""
    scores, order = torch.cat([negatives, positives]).double().sort(descending=True)
    flagged = scores.unique_consecutive(return_counts=True)[1].cumsum(0)
    hits = (order >= len(negatives)).cumsum(0)[flagged - 1].double()
    origin = hits.new_zeros(1)
    return torch.cat([origin, flagged - hits]) / len(negatives), torch.cat([origin, hits]) / len(positives)


def auroc(negatives: Tensor, positives: Tensor) -> Tensor:
    """Compute P(a positive outscores a negative), a tie counting half. It is NaN if a side is empty."""
    false_rate, true_rate = roc_curve(negatives, positives)
    return torch.trapezoid(true_rate, false_rate)


def placements(negatives: Tensor, positives: Tensor) -> tuple[Tensor, Tensor]:
    """Give each example the share of the other side that it outranks rightly. Either mean is the AUROC."""

    def share_below(scores: Tensor, others: Tensor) -> Tensor:
        scores, others = scores.double().contiguous(), others.double().sort().values
        below = torch.searchsorted(others, scores) + torch.searchsorted(others, scores, right=True)
        return below.double() / (2 * len(others))

    return 1 - share_below(negatives, positives), share_below(positives, negatives)


def standard_error(first: Tensor, second: Tensor) -> Tensor:
    """Estimate that of an AUROC, or of a difference of two, from placements (DeLong et al., 1988)."""
    # A lone example shows no variance, so it gets the most that a placement can have.
    first, second = (
        side.var() / len(side) if len(side) > 1 else side.new_tensor(0.25) for side in (first, second)
    )
    return (first + second).sqrt()


def auroc_error(negatives: Tensor, positives: Tensor) -> Tensor:
    """Return the AUROC's standard error: DeLong's, or that of a random score if that is larger.

    DeLong's alone is 0 whenever a few examples happen to be ranked perfectly.
    """
    n, m = len(negatives), len(positives)
    if not (n and m):
        return negatives.new_tensor(torch.nan)
    return standard_error(*placements(negatives, positives)).clamp(min=((n + m + 1) / (12 * n * m)) ** 0.5)


def aupr(negatives: Tensor, positives: Tensor) -> Tensor:
    """Compute the average precision, Σ precision · Δ recall over the thresholds."""
    false_rate, true_rate = roc_curve(negatives, positives)
    hits, alarms = true_rate[1:] * len(positives), false_rate[1:] * len(negatives)
    return (true_rate.diff() * hits / (hits + alarms)).sum()


def fpr95(negatives: Tensor, positives: Tensor) -> Tensor:
    """Return the share of negatives flagged at the highest threshold that catches 95% of the positives."""
    false_rate, true_rate = roc_curve(negatives, positives)
    return false_rate[(true_rate >= 0.95).int().argmax()]


def risk_coverage(uncertainty: Tensor, losses: Tensor) -> tuple[Tensor, Tensor]:
    """Trace the share of examples kept, and their mean loss, as the surest are admitted one by one.

    Tied examples share their mean loss, so their order does not matter.
    """
    _, group, sizes = uncertainty.unique(return_inverse=True, return_counts=True)
    shared = torch.bincount(group, losses.double()) / sizes
    kept = torch.arange(1, len(losses) + 1, dtype=torch.float64, device=losses.device)
    return kept / len(losses), shared.repeat_interleave(sizes).cumsum(0) / kept


def aurc(uncertainty: Tensor, losses: Tensor) -> Tensor:
    """Compute the area under the risk-coverage curve, which is its mean height (Geifman et al., 2019)."""
    return risk_coverage(uncertainty, losses)[1].mean()
