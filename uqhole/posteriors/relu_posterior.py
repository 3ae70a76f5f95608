"""The posterior of a ``ResidualGP`` that format 1 stored.

It keeps its kernel and its draws until it is refitted.
"""

import torch
from torch import Tensor, nn

from uqhole.core.seeds import generator
from uqhole.metrics.uncertainty import in_float64
from uqhole.posteriors.buffers import load_any_shape
from uqhole.posteriors.prior import Prior, paired_noise

DEPTH = 2


class ReluPosterior(nn.Module):
    """Under the kernel of a ReLU network, on vectors z [examples, width]. It knows of no model."""

    points: Tensor
    explained: Tensor  # the variance that the data removes at z is ‖k(z, points) · explained‖²
    units: Tensor  # what z is divided by, and what the kernel is multiplied by

    def __init__(self, prior: Prior, samples: int, outputs: int, seed: int) -> None:
        super().__init__()
        self.prior = prior
        self.noise = paired_noise(samples, outputs, generator(seed, "residual"))
        self.register_buffer("units", torch.ones(2))
        self.register_load_state_dict_pre_hook(load_any_shape)

    def samples_led_by(self, z: Tensor, own: Tensor, leader: Tensor | None = None) -> Tensor:
        """Round a model's ``own`` outputs, with k(z, z) less what the training inputs explain of it."""
        wide = in_float64(z.flatten(1).to(self.units) / self.units[0])
        # The variance is a small difference of the kernel's values, which TF32 would erase.
        explained = self.prior.kernel(wide, in_float64(self.points), DEPTH) @ in_float64(self.explained)
        left = (self.prior.variance(wide, DEPTH) - explained.square().sum(1)).clamp(min=0).to(self.units)
        moves = (self.units[1] * left).sqrt()[:, None] * self.noise.to(left)[:, None]
        return own.to(moves) + moves
