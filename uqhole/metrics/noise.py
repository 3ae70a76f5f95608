"""A regression's noise level, from rows that it never trained on. Training residuals understate it."""

import torch
from torch import Tensor

FACTORS = (0.0, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0)
CLEARLY_WIDE = 0.9
MOST_VALUES = 100_000  # samples times examples


def _widening(count: int) -> float:
    """Approximate Student's 97.5% point over the normal one."""
    return 1 + 1.25 / count + 2 / count**2


def _nll(errors: Tensor, variances: Tensor) -> Tensor:
    return -(-errors.square() / (2 * variances) - variances.log() / 2).logsumexp(0).mean()


def held_out_noise(means: Tensor, stds: Tensor | None, targets: Tensor) -> tuple[float, float]:
    """Find the a and b that make the targets [examples] likeliest under a mixture of N(μ, (a·σ)² + b²).

    ``means`` has μ, and ``stds`` any σ that the model gives each input, as [samples, examples].
    Both are widened as Student's t widens a 95% interval, since they rest on few examples.
    """
    every = slice(None, None, means.numel() // MOST_VALUES + 1)
    errors, noise = (means - targets)[:, every], torch.zeros(()) if stds is None else stds[:, every]
    unit = max(float(errors.mean(0).square().mean().sqrt()), 1e-9)

    def likeliest(factors: tuple[float, ...], floors: Tensor) -> list[float]:
        tried = [(a, b) for a in factors for b in floors.tolist()]
        return list(min(tried, key=lambda ab: float(_nll(errors, (ab[0] * noise).square() + ab[1] ** 2))))

    factor, floor = likeliest(
        FACTORS[: 1 if stds is None else None], unit * torch.logspace(-4, 0.5, 10, base=2)
    )
    factor, floor = likeliest((factor,), floor * torch.logspace(-0.3, 0.3, 13, base=2))
    return _widening(errors.shape[1]) * factor, _widening(errors.shape[1]) * floor


def held_out_narrowing(errors: Tensor, variances: Tensor) -> float:
    """Find the factor for the intervals, where even with no noise the samples spread too widely.

    That is the root mean square of error / √variance over the examples, if it is clearly under 1.
    """
    found = _widening(len(errors)) * float((errors.square() / variances).mean().sqrt())
    return found if found < CLEARLY_WIDE else 1.0
