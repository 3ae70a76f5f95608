"""A Gaussian process's noise and amplitude, by the marginal likelihood of the training targets."""

import torch
from torch import Tensor

SMALLEST_NOISE = 1e-6  # as a variance, of standardised targets


def likeliest(
    spectrum: Tensor,
    projections: Tensor,
    rest: tuple[int, float] = (0, 0.0),
    amplitudes: Tensor | None = None,
) -> tuple[float, float]:
    """The factor a on the kernel K, and the noise variance σ², at which y ~ N(0, a·K + σ²·I) is likeliest.

    ``spectrum`` has K's eigenvalues, and ``projections`` y along their eigenvectors. ``rest`` counts the
    directions in which K is 0, with y's sum of squares in them. Without ``amplitudes`` to try, a is 1.
    """
    noises = torch.logspace(torch.tensor(SMALLEST_NOISE).log10(), 1, 351, dtype=torch.float64)
    noises, fits = noises.to(spectrum.device), []
    for amplitude in [1.0] if amplitudes is None else amplitudes.tolist():
        variances = amplitude * spectrum + noises[:, None]
        costs = (
            (variances.log() + projections.square() / variances).sum(1)
            + rest[0] * noises.log()
            + rest[1] / noises
        )
        fits.append((float(costs.min()), amplitude, float(noises[costs.argmin()])))
    return min(fits)[1:]
