"""The Matérn 3/2 kernel, k = (1 + √3 r) exp(−√3 r), on inputs that are already divided by its length."""

import math

import torch
from scipy.special import gammaincinv
from torch import Tensor

FREQUENCIES = 512
MOST_OUTPUTS = 8  # directions among the outputs whose gradients are taken


def distances(x: Tensor, z: Tensor) -> Tensor:
    """Compute the Euclidean distances [rows of x, rows of z]."""
    squares = torch.addmm(z.square().sum(1), x, z.T, alpha=-2).add_(x.square().sum(1, keepdim=True))
    return squares.clamp_(min=0).sqrt_()


def matern(r: Tensor) -> Tensor:
    """Apply the kernel to distances. The cap avoids subnormal numbers, which are a hundred times slower."""
    scaled = (math.sqrt(3) * r).clamp_(max=40)
    return scaled.neg().exp_().mul_(scaled.add_(1))


def gradient_sizes(x: Tensor, coefficients: Tensor) -> Tensor:
    """Measure the root mean square of ∂f/∂column, for f = k(·, x) · coefficients, up to a factor.

    That is the diagonal of the average gradient outer product (Radhakrishnan et al., 2024).
    """
    if coefficients.shape[1] > MOST_OUTPUTS:
        signs = torch.randn(coefficients.shape[1], MOST_OUTPUTS, generator=torch.Generator().manual_seed(0))
        coefficients = coefficients @ signs.sign().to(coefficients)
    slopes = (math.sqrt(3) * distances(x, x)).clamp_(max=40).neg_().exp_()  # ∂k/∂x = −3 · slope · (x − z)
    squares = x.new_zeros(x.shape[1])
    for column in coefficients.T:
        squares += ((slopes @ column)[:, None] * x - slopes @ (column[:, None] * x)).square().mean(0)
    return squares.sqrt()


def spectrum(width: int, functions: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw functions from the prior, as frequencies [width, F] and weights [2F, functions].

    The kernel's spectrum is Student's t with 3 degrees of freedom. Near the data only its far tail is left
    to vary, so the frequencies crowd there, and are weighted down to match.
    """
    edges = torch.linspace(0, 1, 2 * FREQUENCIES + 1, dtype=torch.float64) ** 3
    radii = (3 / torch.from_numpy(2 * gammaincinv(1.5, edges[1::2].numpy()))).sqrt()
    frequencies = torch.randn(width, FREQUENCIES, generator=random).double() * radii
    weights = torch.randn(2 * FREQUENCIES, functions, generator=random).double()
    return frequencies, weights * edges[::2].diff().sqrt().repeat(2)[:, None]


def waves(x: Tensor, frequencies: Tensor) -> Tensor:
    """Compute the Fourier features [rows, 2F] that ``spectrum``'s weights combine."""
    phases = x @ frequencies
    return torch.cat([phases.cos(), phases.sin()], 1)
