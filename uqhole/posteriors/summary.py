"""What the samples of many classes' logits add up to, without those samples.

Sample s has the logits c + σ·d_s. With W = exp(σ·d) and q = exp(c), its probabilities are W_s·q / Z_s, where
Z = W q. So their mean and their mutual information are a few products with W, which stays in the cache.
"""

import torch
from torch import Tensor

from uqhole.core.sampled import Sampled
from uqhole.metrics.uncertainty import matching_ratios

BLOCK_VALUES = 200_000


def summary_of(centre: Tensor, std: Tensor, halves: Tensor, matched_std: Tensor | None) -> Sampled:
    """Give the log of the mean probabilities as one sample, with the mutual information.

    Args:
        centre: The logits [rows, classes].
        std: Their standard deviation [rows].
        halves: Half of the deviations, as [rows, pairs, classes] and at any scale. The rest are their
            negatives.
        matched_std: If given, the centre is first moved so that at this spread its mean probabilities stay.
    """
    size, found = BLOCK_VALUES // halves[0].numel() + 1, []
    for start in range(0, len(centre), size):
        rows = slice(start, start + size)
        half, own = halves[rows].contiguous(), centre[rows]
        half = half / half.square().mean(1, keepdim=True).sqrt_().clamp_(min=1e-300)
        if matched_std is not None:
            weights = _paired((matched_std[rows, None, None] * half).float().exp_())
            own = own + matching_ratios(own.exp().float(), weights).log()
        found.append((own, *_moments(own, half.mul_(std[rows, None, None]))))
    centre, log_mean, information = map(torch.cat, zip(*found, strict=True))
    return Sampled(log_mean[None], epistemic=information, centre=centre)


def _paired(weights: Tensor) -> Tensor:
    return torch.cat([weights, weights.reciprocal()], 1)


def _moments(centre: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """Work in float64, since the information of a sure row is a small difference."""
    log_q, weights = centre.log_softmax(1), _paired(moves.exp())
    q = log_q.exp()[:, None]
    totals = q @ weights.mT
    shares = 1 / totals / weights.shape[1]
    gains = (shares @ weights)[:, 0]
    up, down = weights.chunk(2, 1)
    up *= moves
    down *= moves.neg_()
    moved = (shares * (q @ weights.mT) - totals.log() / weights.shape[1]).sum((1, 2))
    return log_q + gains.log(), moved - (q[:, 0] * gains * gains.log()).sum(1)
