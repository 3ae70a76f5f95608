"""Statistics that neither an extreme value nor a code such as −9999, however common, can wreck."""

import numpy as np
import torch
from torch import Tensor

KNEE = 3.0
"""The number of standard deviations from which a standardised value grows by its logarithm."""
ORDINARY = 5.0  # robust deviations
FEW_LEVELS, MOST_OUTLYING = 10, 0.05
BLOCK_VALUES = 2_000_000  # worked on at a time, which bounds the copies


def _medians(ordered: np.ndarray) -> np.ndarray:
    """Return each row's median [rows, 1], given rows that are sorted with their gaps last."""
    count = (~np.isnan(ordered)).sum(1, keepdims=True)
    return (np.take_along_axis(ordered, (count - 1) // 2, 1) + np.take_along_axis(ordered, count // 2, 1)) / 2


def robust_scores(columns: np.ndarray) -> np.ndarray:
    """Return each value's signed distance from the middle of its column, for [columns, rows].

    The middle is the median and the unit is 1.48 median absolute deviations. Both count each distinct value
    once, so that they do not depend on how often a code repeats. A gap, or a constant column, gives 0.
    """
    distinct = np.sort(columns)
    distinct[:, 1:][distinct[:, 1:] == distinct[:, :-1]] = np.nan
    centre = _medians(np.sort(distinct))
    unit = 1.4826 * _medians(np.sort(abs(distinct - centre)))
    return np.nan_to_num((columns - centre) / np.where(unit > 0, unit, np.inf))


def blocks_of(x: Tensor) -> list[Tensor]:
    """Split [rows, columns] into blocks [some columns, rows] that are small enough to copy."""
    return list(x.T.split(BLOCK_VALUES // len(x) + 1))


def robust_moments(x: Tensor, ordinary: float = ORDINARY) -> tuple[Tensor, Tensor, Tensor]:
    """Return the median, mean and standard deviation of each column's ordinary values, for [rows, columns].

    A value is ordinary if its robust score is at most ``ordinary``, and a gap counts as the median. On clean
    data these are the usual moments. A few levels are often close by chance, which puts the others far out.
    So where a twentieth of the rows would be left out, n levels widen the limit by 1 + (10/n)².
    """
    moments = [np.zeros((3, 0))]
    for block in blocks_of(x):
        values = np.array(block.numpy(), np.float64, order="C")
        is_ordinary = (scores := abs(robust_scores(values))) <= ordinary
        for place in np.flatnonzero(is_ordinary.mean(1) < 1 - MOST_OUTLYING):
            levels = np.isfinite(np.unique(values[place])).sum()
            is_ordinary[place] = scores[place] <= ordinary * (1 + (FEW_LEVELS / levels) ** 2)
        median = np.nan_to_num(_medians(np.sort(np.where(is_ordinary, values, np.nan))))
        centred = np.nan_to_num(values - median)
        mean, std = centred.mean(1, where=is_ordinary), centred.std(1, where=is_ordinary)
        moments.append(np.stack([median[:, 0], median[:, 0] + mean, std]))
    return torch.from_numpy(np.concatenate(moments, axis=1)).unbind()  # type: ignore[return-value]


def with_log_tails(z: Tensor, knee: float) -> Tensor:
    """Keep standardised values up to the ``knee``, and give ±(knee + log(1 + |z| − knee)) beyond it."""
    near = z.clamp(-knee, knee)
    return near + z.sign() * (1 + (z - near).abs()).log()


def coarse_steps(widths: Tensor) -> Tensor:
    """Return the power of ten that cuts each width into 30 to 300 steps.

    A stored extreme or median is rounded to it, since it would otherwise be one row's exact value.
    """
    return 10 ** (widths.clamp(min=1e-300) / 30).log10().floor()
