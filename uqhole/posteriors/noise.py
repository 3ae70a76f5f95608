"""How a quantity's noise varies with the input: a second, smoother fit, to the size of the first's errors."""

import torch
from torch import Tensor

POINTS = 200  # the first of the inducing points, which are the most spread out
PENALTIES = torch.logspace(-2, 3, 11, dtype=torch.float64)
LEAST = 0.15  # of the usual error


def noise_weights(kernel: Tensor, between: Tensor, errors: Tensor) -> Tensor:
    """Fit weights w such that 1 + k·w is an error's expected size, over the mean size.

    Args:
        kernel: k [rows, points], between training rows and the inducing points.
        between: [points, points], the kernel among those points.
        errors: [rows], the rows' leave-one-out errors.
    """
    factor = torch.linalg.cholesky(between[:POINTS, :POINTS])
    features = torch.linalg.solve_triangular(factor.T, kernel[:, :POINTS], upper=True, left=False)
    strengths, axes = torch.linalg.eigh(features.T @ features)
    features, sizes = features @ axes, errors.abs() / errors.abs().mean().clamp(min=1e-300) - 1
    gains = 1 / (strengths.clamp(min=0)[:, None] + PENALTIES)
    weights = (features.T @ sizes)[:, None] * gains
    left_out = (sizes[:, None] - features @ weights) / (1 - features.square() @ gains)
    best = weights[:, left_out.square().sum(0).argmin()]
    return torch.linalg.solve_triangular(factor.T, (axes @ best)[:, None], upper=True)[:, 0]


def noise_factor(kernel: Tensor, weights: Tensor) -> Tensor:
    """Return what multiplies the noise level in each row. Far from the data that is 1."""
    return (1 + kernel[:, : len(weights)] @ weights).clamp(min=LEAST)
