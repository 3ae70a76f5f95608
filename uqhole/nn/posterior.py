"""A Gaussian process's posterior variance, from a few inducing points and one pass of sums over the data."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uqhole.batch import Pairs
from uqhole.errors import require
from uqhole.metrics.uncertainty import in_float64
from uqhole.nn.buffers import load_any_shape
from uqhole.nn.evidence import likeliest
from uqhole.nn.prior import Prior

DEPTH = 2
RANK_TOLERANCE = 1e-6


class KernelPosterior(nn.Module):
    """Under the kernel of a ReLU network, on vectors z [examples, width]. It knows of no model."""

    points: Tensor
    explained: Tensor  # the variance that the data removes at z is ‖k(z, points) · explained‖²
    units: Tensor  # what z is divided by, and what the kernel is multiplied by

    def __init__(self, prior: Prior, count: int, width: int) -> None:
        super().__init__()
        self.prior = prior
        self.register_buffer("points", torch.zeros(count, width))
        self.register_buffer("explained", torch.zeros(count, count))
        self.register_buffer("units", torch.ones(2))
        self.register_load_state_dict_pre_hook(load_any_shape)

    def variance(self, z: Tensor) -> Tensor:
        """k(z, z) less what the training inputs explain of it, as [examples]."""
        z = z / self.units[0]
        explained = (self._kernel(z) @ in_float64(self.explained)).square().sum(1)
        return self.units[1] * (self.prior.variance(in_float64(z), DEPTH) - explained).clamp(min=0).to(z)

    def _kernel(self, z: Tensor) -> Tensor:
        """With the points. The variance is a small difference of its values, which TF32 would erase."""
        return self.prior.kernel(in_float64(z), in_float64(self.points), DEPTH)

    def fit(
        self, batches: Callable[[], Pairs], chosen: Tensor, noise: float | None, fits_amplitude: bool
    ) -> None:
        """To ``batches`` of z and the targets, in two passes. ``chosen`` marks the rows that are points.

        A ``noise`` variance of None is the likeliest under the targets, as the amplitude then can be.
        """
        self._choose_points(batches(), chosen)
        spectrum, basis = torch.linalg.eigh(self._kernel(self.points).cpu())
        spanned = spectrum > RANK_TOLERANCE * spectrum[-1]
        whitening = basis[:, spanned] / spectrum[spanned].sqrt()
        # Each training input's coordinates φ on the points. Their sums are all that is kept of the data.
        rank, count, squares = whitening.shape[1], 0, 0.0
        gram, pull = whitening.new_zeros(rank, rank), whitening.new_zeros(rank)
        for z, y in batches():
            coordinates = self._kernel(z / self.units[0]).cpu() @ whitening
            gram += coordinates.T @ coordinates
            pull += coordinates.T @ y.cpu().double()
            count, squares = count + len(y), squares + float(y.square().sum())
        strengths, directions = torch.linalg.eigh(gram)
        strengths, amplitude = strengths.clamp(min=1e-30), 1.0
        if noise is None:
            projections = directions.T @ pull / strengths.sqrt()
            rest = count - rank, max(squares - float(projections.square().sum()), 0)
            amplitudes = torch.logspace(-2, 2, 41) if fits_amplitude else None
            amplitude, noise = likeliest(strengths, projections, rest, amplitudes)
        shares = strengths / (strengths + noise / amplitude)
        self.explained.zero_()[:, :rank] = whitening @ directions * shares.sqrt()
        self.units[1] = amplitude

    def _choose_points(self, batches: Pairs, chosen: Tensor) -> None:
        """In the units that give the training inputs a mean square of 1."""
        points, count, squares = [], 0, 0.0
        for z, _ in batches:
            points.append(z[chosen[count : count + len(z)].nonzero()[:, 0]])
            count, squares = count + len(z), squares + float(z.square().mean(1).sum())
        require(math.isfinite(squares), "The network's features are not finite. Lower model.optimizer.lr.")
        found, self.units[0] = torch.cat(points), math.sqrt(squares / count) or 1
        self.points.copy_(found[torch.arange(len(self.points)) % len(found)] / self.units[0])
