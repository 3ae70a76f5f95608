"""Encoding token ids among a table's floats, as digits in base 256, which every precision holds."""

import numpy as np
import torch
from torch import Tensor

BASE, DIGITS = 256, 3
SEGMENT = 2**23  # added to the ids of a pair's second text


def as_digits(ids: np.ndarray, segments: np.ndarray, digits: int) -> np.ndarray:
    """Encode ids [texts, length], which are −1 after a text's end, as float32 [texts, digits · length].

    The most significant digit comes first, and takes the sign and all that the others cannot hold.
    """
    left, found = ids + SEGMENT * segments, []
    for _ in range(digits - 1):
        left, digit = np.divmod(left, BASE)
        found.append(digit)
    return np.hstack([left, *reversed(found)]).astype(np.float32)


def from_digits(digits: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Return the ids and the segments, each [texts, length], that ``as_digits`` encoded."""
    value = torch.zeros_like(digits[:, :length], dtype=torch.long)
    for digit in digits.long().split(length, dim=1):
        value = BASE * value + digit
    segments = (value >= SEGMENT).long()
    return value - SEGMENT * segments, segments
