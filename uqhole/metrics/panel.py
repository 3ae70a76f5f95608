"""A bounded panel of a set's examples, whose samples are kept whole while the rest stream past.

The shuffle and the promise need samples, where the other metrics need only a few scores of each example.
"""

from typing import Any

import torch
from torch import Tensor

from uqhole.metrics.stateful import ScoreTable
from uqhole.metrics.uncertainty import Scores

MOST_ROWS = 5000
MOST_VALUES = 8_000_000
FEWEST_ROWS = 100


def first_in_line(rows: Tensor, count: int) -> Tensor:
    """The places of ``count`` of these row numbers, spread evenly over the set, in the rows' order.

    A row's turn is the fraction of row × golden ratio, so the choice does not depend on batches or processes,
    and a smaller panel is part of a larger one.
    """
    chosen = (rows * 2654435769 % 2**32).argsort()[:count]
    return chosen[rows[chosen].argsort()]


class Panel(ScoreTable):
    """``row`` [examples], and ``samples`` [examples, samples, outputs] as ``samples.npz`` has them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(["row", "samples"], **options)

    def update(self, samples: Tensor, rows: Tensor) -> None:
        self.append({"row": rows, "samples": samples.transpose(0, 1)})
        if sum(map(len, self.metric_state["column_row"])) > 1.5 * _room(samples.transpose(0, 1)):
            for name, column in self._thinned().items():
                setattr(self, f"column_{name}", [column])

    def _thinned(self) -> Scores:
        table = self.table()
        kept = first_in_line(table["row"], _room(table["samples"]))
        return {name: column[kept.to(column.device)] for name, column in table.items()}

    def compute(self) -> Scores:
        return self._thinned()

    def gathered(self) -> Scores:
        with self.sync_context():
            return self._thinned()


def _room(samples: Tensor) -> int:
    return min(max(MOST_VALUES // samples.shape[1:].numel(), FEWEST_ROWS), MOST_ROWS)


def panel_of(samples: Any) -> Scores:
    """Of a whole set's samples [samples, examples, outputs], as a tensor or an array."""
    count, examples, outputs = samples.shape
    rows = first_in_line(torch.arange(examples), _room(torch.empty(0, count, outputs)))
    chosen = (
        samples[:, rows] if isinstance(samples, Tensor) else torch.from_numpy(samples[:, rows.numpy()] * 1.0)
    )
    return {"row": rows, "samples": chosen.transpose(0, 1)}
