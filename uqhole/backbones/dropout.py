"""Dropout for the built-in backbones."""

import torch
from torch import Tensor, nn
from torch.overrides import has_torch_function_unary


def keep_mask(like: Tensor, rate: float, random: torch.Generator | None = None) -> tuple[Tensor, float]:
    """Draw a dropout mask shaped as ``like``, and return it with the exact probability of keeping a unit.

    The mask is cut from random 64-bit words, eight or four units a word, which costs a small part
    of drawing a float for each. The rate is rounded to a multiple of 1/65536.
    """
    unit = torch.int8 if (rate * 256).is_integer() else torch.int16
    levels = 256**unit.itemsize
    dropped = min(max(round(rate * levels), 1), levels - 1)
    words = torch.empty(like.numel() * unit.itemsize // 8 + 1, dtype=torch.int64)
    words.random_(-(2**63), None, generator=random)
    units = words.view(unit)[: like.numel()].view(like.shape)
    return units.ge_(dropped - levels // 2).to(like.dtype), 1 - dropped / levels


class DropoutSite(nn.Module):
    """Marks where dropout goes. It does nothing until ``MCDropout`` gives it a rate."""

    def __init__(self) -> None:
        super().__init__()
        self.rate = 0.0

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        if not x.is_cpu or has_torch_function_unary(x):  # a mode, such as serving's, must see the dropout
            return nn.functional.dropout(x, self.rate)
        mask, kept = keep_mask(x, self.rate)
        return mask.mul_(1 / kept).mul_(x)
