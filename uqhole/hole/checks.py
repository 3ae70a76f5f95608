"""The four checks on one variant's grid."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqhole.hole.intervals import estimate

AXES = ["train_size", "parameters"]
Place = tuple[int, int]
"""A cell's training size and parameter count."""
SMALLEST = 1e-12  # keeps the logarithm of an uncertainty of 0 finite


@dataclass
class Check:
    verdict: Literal["holds", "violated", "undecided"] = "undecided"
    compared: int = 0
    offending: list[dict[str, Any]] = field(default_factory=list)
    """The worst comparison of each cell that is at fault, worst first."""
    suspect: int = 0
    """How many comparisons are past the limit on average, but not beyond seed noise."""


def as_dict(place: Place) -> dict[str, Any]:
    return dict(zip(AXES, map(int, place), strict=True))


def _by_seed(runs: pd.DataFrame, metric: str) -> dict[Place, np.ndarray]:
    """Each cell's values, with NaN for a seed that it lacks."""
    table: Any = runs.groupby([*AXES, "seed"])[metric].mean().unstack()
    table = table.dropna(how="all")
    return dict(zip(table.index, table.to_numpy(float), strict=True))


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def lines(places: Any, along: str) -> list[list[Place]]:
    """The grid's columns or rows: cells that differ only ``along`` one axis, in rising order."""
    fixed = 1 - AXES.index(along)
    ordered = sorted(places, key=lambda place: (place[fixed], place))
    groups = [list(line) for _, line in itertools.groupby(ordered, key=lambda place: place[fixed])]
    return [line for line in groups if len(line) > 1]


def check_trend(runs: pd.DataFrame, along: str, tolerance: float, learnt: set[Place]) -> Check:
    """Epistemic uncertainty must not rise with ``train_size``, or fall with ``parameters``.

    Every pair on a line is compared, so that a slow drift counts, by its log ratio seed for seed.
    """
    logs = {place: np.log(v.clip(SMALLEST)) for place, v in _by_seed(runs, "test/epistemic").items()}
    wrong_way = 1 if along == "train_size" else -1
    limit = abs(math.log1p(wrong_way * tolerance))
    moves = {
        (smaller, larger): paired
        for line in lines(logs, along)
        for smaller, larger in itertools.combinations(line, 2)
        if len(paired := _present(wrong_way * (logs[larger] - logs[smaller])))
    }
    if not moves:
        return Check()
    neighbours = sum(len(line) - 1 for line in lines(logs, along))
    estimates = dict(zip(moves, estimate(list(moves.values()), neighbours), strict=True))

    offending: dict[Place, dict[str, Any]] = {}
    for (smaller, larger), move in sorted(estimates.items(), key=lambda item: -item[1].mean):
        if move.mean - move.joint_margin > limit and larger not in offending:
            ends = [math.exp(min(wrong_way * move.mean + side * move.joint_margin, 700)) for side in (-1, 1)]
            offending[larger] = as_dict(larger) | {
                "against": as_dict(smaller),
                "ratio": math.exp(wrong_way * move.mean),
                "interval": ends if move.joint_margin else None,
            }
    if offending:
        return Check("violated", len(moves), list(offending.values()))

    # To hold, every comparison must pass, which needs no correction for their number.
    bounds = {pair: move.mean + move.margin for pair, move in estimates.items() if learnt.issuperset(pair)}
    holds = bool(bounds) and max(bounds.values()) <= limit
    if along == "train_size":
        holds &= all(bounds.get((line[0], line[-1]), 0) < 0 for line in lines(learnt & set(logs), along))
    suspect = sum(move.mean > limit for move in estimates.values())
    return Check("holds" if holds else "undecided", len(moves), suspect=suspect)


def check_auroc(runs: pd.DataFrame, metrics: list[str], learnt: set[Place]) -> Check:
    """Each of these AUROCs must be above 0.5 in every cell."""
    values = {
        (place, metric): _present(by_seed)
        for metric in metrics
        for place, by_seed in _by_seed(runs, metric).items()
    }
    if not values:
        return Check()
    estimates = dict(zip(values, estimate(list(values.values()), len(values)), strict=True))
    offending = [
        as_dict(place)
        | {
            "metric": metric,
            "auroc": auroc.mean,
            "interval": [max(auroc.mean - margin, 0), auroc.mean + margin] if margin else None,
        }
        for (place, metric), auroc in sorted(estimates.items(), key=lambda item: item[1].mean)
        if auroc.mean + (margin := auroc.joint_margin) < 0.5
    ]
    if offending:
        return Check("violated", len(values), offending)
    bounds = [auroc.mean - auroc.margin for (place, _), auroc in estimates.items() if place in learnt]
    suspect = sum(auroc.mean < 0.5 for auroc in estimates.values())
    return Check("holds" if bounds and min(bounds) > 0.5 else "undecided", len(values), suspect=suspect)
