"""One prior over functions for every width, and the kernel that it tends to (Neal, 1996; Lee et al., 2018).

A hidden layer's weights have the variance 2 / fan_in, and the last layer's scale² / fan_in, with no bias.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

BIAS_VARIANCE = 0.1
WIDE = 1024
USUAL = {"classification": (5.0, 0.1), "regression": (1.0, 1.0)}
"""Each task's ``Prior``. Logits need room to be sure, and a regression's kinks must fall among the data."""


@dataclass(frozen=True)
class Prior:
    """Describes the prior by an output's rough standard deviation, and the first biases' variance."""

    scale: float
    first_bias: float

    @classmethod
    def of(cls, task: str, scale: float | None) -> "Prior":
        usual, first_bias = USUAL[task]
        return cls(scale or usual, first_bias)

    def stds(self, fan_in: int, first: bool, last: bool) -> tuple[float, float]:
        """Return the standard deviations of a layer's weights and of its biases."""
        if last:
            return self.scale / math.sqrt(fan_in), 0.0
        return math.sqrt(2 / fan_in), math.sqrt(self.first_bias if first else BIAS_VARIANCE)

    def variance(self, x: Tensor, depth: int) -> Tensor:
        """Compute k(x, x) for inputs [examples, features], after ``depth`` infinitely wide ReLU layers."""
        biases = self.first_bias + (depth - 1) * BIAS_VARIANCE if depth else 0
        return self.scale**2 * (x.square().mean(1) + biases / 2)

    def kernel(self, x: Tensor, z: Tensor, depth: int) -> Tensor:
        """Compute k(x, z) as [rows of x, rows of z], by the arc-cosine formula (Cho and Saul, 2009)."""
        between, at_x, at_z = x @ z.T / x.shape[1], x.square().mean(1), z.square().mean(1)
        for layer in range(depth):
            bias = BIAS_VARIANCE if layer else self.first_bias
            at_x, at_z = at_x + bias / 2, at_z + bias / 2
            norms = torch.outer(at_x.sqrt(), at_z.sqrt())
            cosine = between.add_(bias / 2).div_(norms).clamp_(-1, 1)
            between = (
                (1 - cosine.square()).sqrt_().addcmul_((-cosine).acos_(), cosine).mul_(norms).div_(math.pi)
            )
        return self.scale**2 * between

    def wide_layers(self, inputs: int, depth: int, outputs: int, random: torch.Generator) -> list[Tensor]:
        """Draw a network from the prior, as layers [fan_in + 1, fan_out] with their biases last."""
        sizes, layers = [inputs, *[WIDE] * depth, outputs], []
        for index, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            weights, biases = self.stds(fan_in, first=not index, last=index == depth)
            stds = torch.tensor([weights] * fan_in + [biases])
            layers.append(stds[:, None] * torch.randn(fan_in + 1, fan_out, generator=random))
        return layers


def through(layers: list[Tensor], x: Tensor) -> Tensor:
    """Run inputs through ``wide_layers``. Each output is a function with nearly the kernel's covariance."""
    for index, layer in enumerate(layers):
        x = torch.addmm(layer[-1].to(x), x.relu() if index else x, layer[:-1].to(x))
    return x


def paired_noise(samples: int, outputs: int, random: torch.Generator) -> Tensor:
    """Draw standard normals [samples, outputs] in ± pairs, with exactly the right mean and variance.

    Where there are enough of them, the outputs are exactly uncorrelated too.
    """
    half = torch.randn(samples // 2, outputs, generator=random, dtype=torch.float64)
    half = torch.linalg.qr(half)[0] if len(half) >= outputs else half
    noise = torch.cat([half, -half, half.new_zeros(samples % 2, outputs)])
    return noise / noise.square().mean(0).sqrt().clamp(min=1e-30)
