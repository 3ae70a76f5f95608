"""Finding the trend of a table's quantities, in the column of dates that orders its rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from uqhole.core.text import fold
from uqhole.data.preprocessing import InputScaling
from uqhole.data.tables.columns import Columns
from uqhole.data.tables.roles import time_column
from uqhole.posteriors.trend import Trend

MOST_ROWS, MOST_VALUES = 20_000, 10_000_000

Rows = tuple[Tensor, np.ndarray]
"""Raw inputs, and their labels."""


def fit_trend(columns: Columns, scaling: InputScaling, train: Rows, val: Sequence[Rows] = ()) -> Trend | None:
    """Fit it to the training rows, and to any validation rows that are later than them all.

    Without those, a model would be out of date on arrival.
    """
    raw, labels = train
    days = {name: raw[:, columns.numeric.index(name)].numpy() for name in columns.recurring}
    if not (name := fold(columns.time or "") if fold(columns.time or "") in days else time_column(days)):
        return None
    place = columns.numeric.index(name)
    for other, their_labels in val:
        is_later = other[:, place] > np.nanmax(days[name])
        raw, labels = torch.cat([raw, other[is_later]]), np.concatenate([labels, their_labels[is_later]])
    most = min(MOST_ROWS, MOST_VALUES // scaling.shape[0])
    some = np.random.default_rng(0).permutation(len(raw))[:most]
    targets = torch.from_numpy(labels[some].astype(float)).reshape(len(some), -1)
    return Trend.fit(place, raw[some, place].double(), scaling(raw[some]), targets)
