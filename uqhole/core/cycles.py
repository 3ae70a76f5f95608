"""What recurs in a date: the hour, the weekday and the season.

Every future row would exceed the date itself.
"""

import math
from typing import Any

import torch
from torch import Tensor

PERIODS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}
FEWEST_TURNS = 1.5  # with fewer, a cycle cannot be told from a trend
STRAY = 0.05  # the share of the dates at each end
WIDTHS = {"hour": 4, "weekday": 3, "season": 2}


def _span(days: Tensor) -> float:
    """Measure the span of sorted days by the bulk of them, since a few stray dates show no cycle."""
    ends = int(STRAY * len(days))
    return float(min(days[-1] - days[0], (days[-1 - ends] - days[ends]) / (1 - 2 * STRAY)))


def cycles_in(days: Tensor, offset: float = 0.0) -> dict[str, Any]:
    """Find the cycles that the training rows' days since 1970 go round and resolve.

    ``offset`` is their zone's, in days.
    """
    days = days[days.isfinite()].double() + offset
    span = _span(days.sort().values) if len(days) else 0.0
    varies = {
        "hour": len((days % 1 * 24).round().remainder(24).unique()) > 2,
        "weekday": len((days.floor() % 7).unique()) > 1 and len(days.floor().unique()) > span / 20,
        "season": True,
    }
    names = [name for name, period in PERIODS.items() if span >= FEWEST_TURNS * period and varies[name]]
    return {"names": names, "offset": offset}


def width_of(cycles: dict[str, Any]) -> int:
    return sum(WIDTHS[name] for name in cycles["names"])


def recurring(days: Tensor, cycles: dict[str, Any]) -> Tensor:
    """Encode days as [rows, width]: points on each cycle's circle, and the weekend. A gap gives zeros."""
    days, parts = days + cycles["offset"], []
    for name in cycles["names"]:
        time = days.floor() if name == "weekday" else days
        angle = 2 * math.pi * time.remainder(PERIODS[name]) / PERIODS[name]
        parts += [angle.sin(), angle.cos()]
        if name == "hour":
            parts += [(2 * angle).sin(), (2 * angle).cos()]
        if name == "weekday":  # day 0 was a Thursday
            parts.append(2 * ((days.floor() + 3).remainder(7) >= 5).to(days.dtype))
    return torch.stack(parts, 1).nan_to_num() if parts else days.new_zeros(days.shape[0], 0)
