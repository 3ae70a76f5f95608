"""The gaps that a model of format 2 made in its inputs. It was trained with them, and so it keeps them.

An exported program makes the gaps that ``data.missing`` names in the same way.
"""

import math

import torch
from torch import Tensor


def without_stand_ins(inputs: Tensor, stand_ins: dict[int, list[float]]) -> Tensor:
    """Put NaN wherever a column, given by its index, holds one of its codes."""
    for turn in range(max(map(len, stand_ins.values()), default=0)):
        codes = [[*stand_ins.get(index, [])[turn:], math.nan][0] for index in range(inputs.shape[-1])]
        inputs = torch.where(inputs.float() == torch.tensor(codes), math.nan, inputs)
    return inputs


def within_limits(inputs: Tensor, limits: dict[int, list[float]]) -> Tensor:
    """Put NaN wherever a column, given by its index, lies beyond its limits."""
    if not limits:
        return inputs
    ends = inputs.new_tensor([limits.get(index, [-math.inf, math.inf]) for index in range(inputs.shape[-1])])
    return torch.where((inputs < ends[:, 0]) | (inputs > ends[:, 1]), math.nan, inputs)
