"""A bounded panel of a set's examples, whose samples are kept whole while the rest stream past.

The shuffle and the promise need samples, where the other metrics need only a few scores of each example.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.metrics.uncertainty import Scores

MOST_ROWS = 5000
MOST_VALUES = 8_000_000
FEWEST_ROWS = 100


def first_in_line(rows: Tensor, count: int) -> Tensor:
    """Choose ``count`` of these row numbers, spread evenly over the set, and return their indices.

    A row's turn is the fraction of row × golden ratio, so the choice does not depend on batches or processes,
    and a smaller panel is part of a larger one.
    """
    chosen = (rows * 2654435769 % 2**32).argsort()[:count]
    return chosen[rows[chosen].argsort()]


def panel_room(samples: Tensor) -> int:
    return min(max(MOST_VALUES // samples.shape[1:].numel(), FEWEST_ROWS), MOST_ROWS)


def panel_of(samples: Any) -> Scores:
    """Take a panel from a whole set's samples [samples, examples, outputs], a tensor or an array."""
    count, examples, outputs = samples.shape
    rows = first_in_line(torch.arange(examples), panel_room(torch.empty(0, count, outputs)))
    parts = [samples[sample, rows.numpy()] for sample in range(count)]  # so that a file is not mapped whole
    chosen = torch.stack(parts) if isinstance(samples, Tensor) else torch.from_numpy(np.stack(parts) * 1.0)
    return {"row": rows, "samples": chosen.transpose(0, 1)}
