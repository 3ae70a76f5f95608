"""Samples that are functions: each is one draw from a posterior, at all inputs together."""

import torch
from torch import Tensor, nn


def functions_for(samples: int, outputs: int) -> int:
    """Count the functions that ``deviations`` needs."""
    return max(samples // 2, outputs)


def halves(functions: Tensor, samples: int, outputs: int) -> Tensor:
    """View the values [rows, functions] as the first half of the ``deviations``, unscaled and rows first."""
    return functions.repeat(1, 2).unfold(1, outputs, 1)[:, : samples // 2]


def deviations(functions: Tensor, samples: int, outputs: int) -> Tensor:
    """Turn the values [rows, functions] of draws with a mean of 0 into [samples, rows, outputs].

    They come in ± pairs, and are scaled so that each row's mean is exactly 0 and its variance 1.
    Sample s takes function s + c for output c, so its outputs are independent however many there are.
    """
    indices = torch.arange(samples // 2)[:, None] + torch.arange(outputs)
    half = functions[:, indices.to(functions.device) % functions.shape[1]].transpose(0, 1)
    half = half / (half.square().sum(0) * 2 / samples).sqrt().clamp(min=1e-300)
    return nn.functional.pad(torch.cat([half, -half]), (0, 0, 0, 0, 0, samples % 2))
