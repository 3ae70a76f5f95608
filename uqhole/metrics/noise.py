"""A regression's noise level, from rows that it never trained on. Training residuals understate it."""

import numpy as np
import torch
from torch import Tensor

from uqhole.metrics.uncertainty import NORMAL_95

FACTORS = (0.0, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0)
CLEARLY_WIDE = 0.9
MOST_VALUES = 100_000  # samples times examples
POWERS = torch.linspace(0, 1.5, 7, dtype=torch.float64)
MOST_ROWS, FEWEST_FOR_TAILS = 2000, 200
FLAT = (0.0, 1.0, 0.0, 1.0, 1.0)


def _ratios(means: Tensor, stds: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    _, usual_std, _, usual_mean, least = shape.unbind(-1)
    return (stds.square().mean(0).sqrt() / usual_std).clamp(0.1, 10), means.mean(0).maximum(
        least
    ) / usual_mean


def noise_shape(means: Tensor, stds: Tensor, shape: Tensor) -> Tensor:
    """Return each row's (σ / σ₀)^p · (μ / μ₀)^q, for the ``shape`` (p, σ₀, q, μ₀, the least μ).

    With q = 1 the noise is a share of the prediction, as it is for a price, which amounts to a log scale.
    """
    of_std, of_mean = _ratios(means, stds, shape)
    return of_std ** shape[..., 0] * of_mean ** shape[..., 2]


def held_out_shape(
    means: Tensor, stds: Tensor, targets: Tensor, nonnegative: bool, per_input: bool
) -> tuple[float, ...]:
    """Find the powers of ``noise_shape`` at which errors are likeliest. A Laplace law resists outliers.

    Where rows are few, p is drawn towards what the model says of its noise, and q towards 0.
    """
    every = slice(None, None, len(targets) // MOST_ROWS + 1)
    means, stds, targets = means[:, every], stds[:, every], targets[every]
    centre, own = means.mean(0), stds.square().mean(0).sqrt()
    has_levels, has_stds = bool(nonnegative and centre.mean() > 0), bool(own.log().std(correction=0) > 1e-6)
    least = max(float(centre.quantile(0.02)), 0.02 * float(centre.mean())) if has_levels else 1.0
    usual = [float(values.log().mean().exp()) for values in (own, centre.clamp(min=least))]
    of_std, of_mean = _ratios(means, stds, means.new_tensor([0, usual[0], 0, usual[1], least]))
    p, q = (
        POWERS[: None if has_stds else 1, None, None, None],
        POWERS[: None if has_levels else 1, None, None],
    )
    errors = (targets - centre).abs()
    sizes = errors.mean().clamp(min=1e-12) * torch.logspace(-3, 0.5, 15, base=2)[:, None]
    scales = ((sizes * of_std**p * of_mean**q).square() + means.var(0, correction=0) / 2).sqrt()
    pulls = 2 * ((p - 0.75).square() + q.square())[..., 0, 0]
    costs = (errors / scales + scales.log()).sum(-1).amin(-1) + pulls
    best_p, best_q = (float(POWERS[index]) for index in divmod(int(costs.argmin()), costs.shape[1]))
    # A noise level that the model gives each input has its own factor, in ``held_out_noise``.
    return 0.0 if per_input else best_p, usual[0], best_q, usual[1], least


def held_out_tails(errors: Tensor, narrowing: float) -> tuple[float, float]:
    """Find how many standard deviations a 95% interval reaches down and up, from standardised errors."""
    if len(errors) < FEWEST_FOR_TAILS:
        return NORMAL_95 * narrowing, NORMAL_95 * narrowing
    low, high = np.quantile(errors.numpy(), [0.025, 0.975], method="weibull").tolist()
    return max(-low, 0), max(high, 0)


def _widening(count: int) -> float:
    """Approximate Student's 97.5% point over the normal one."""
    return 1 + 1.25 / count + 2 / count**2


def _nll(errors: Tensor, variances: Tensor) -> Tensor:
    return -(-errors.square() / (2 * variances) - variances.log() / 2).logsumexp(0).mean()


def held_out_noise(
    means: Tensor, stds: Tensor | None, targets: Tensor, shape: Tensor | None = None
) -> tuple[float, float]:
    """Find the a and b that make the targets [examples] likeliest under a mixture of N(μ, m²·((a·σ)² + b²)).

    ``means`` has μ, and ``stds`` any σ that the model gives each input, as [samples, examples].
    ``shape`` has each example's m.
    Both a and b are widened as Student's t widens a 95% interval, since they rest on few examples.
    """
    every = slice(None, None, means.numel() // MOST_VALUES + 1)
    errors, noise = (means - targets)[:, every], torch.zeros(()) if stds is None else stds[:, every]
    shape = torch.ones_like(errors[0]) if shape is None else shape[every]
    errors = errors / shape  # which changes the NLL only by a constant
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
