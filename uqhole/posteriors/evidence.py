"""A Gaussian process's noise, by the marginal likelihood of the training targets."""

import torch
from torch import Tensor

SMALLEST_NOISE = 1e-6  # as a variance, of standardised targets


def likeliest_noise(spectrum: Tensor, projections: Tensor) -> float:
    """The σ² at which y ~ N(0, K + σ²·I) is likeliest, from K's eigenvalues and y along its axes."""
    noises = torch.logspace(torch.tensor(SMALLEST_NOISE).log10(), 1, 351, dtype=torch.float64)
    variances = spectrum + noises.to(spectrum.device)[:, None]
    return float(noises[int((variances.log() + projections.square() / variances).sum(1).argmin())])
