"""Numbers that are no measurements: a code that stands in for gaps, such as −999, or a wild slip."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

FEWEST_VALUES = 30
FEWEST_REPEATS = 3
WILD_SHARE = 0.005  # at most, at each end
# An extreme value is set apart by an empty stretch of this many widths of the other values' range.
WILD_GAP, STAND_IN_GAP, KNOWN_GAP = 5.0, 2.0, 0.05


def _is_code(value: float) -> bool:
    return abs(value) >= 9 and (
        (value < 0 and value.is_integer()) or bool(re.fullmatch(r"-?[9.]+", f"{value:g}"))
    )


def stand_ins(values: np.ndarray, known: Collection[float] = ()) -> list[float]:
    """Codes that repeat far from the other values. One ``known`` from other columns need not be as far."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for end in (0, -1) if len(distinct) > 2 else ():
        value, rest = float(distinct[end]), np.delete(distinct, end).astype(float)
        gap = abs(value - rest[end]) / np.ptp(rest)
        repeats = counts[end] >= FEWEST_REPEATS and _is_code(value)
        if (repeats and gap > STAND_IN_GAP) or (value in known and gap > KNOWN_GAP):
            return [value, *stand_ins(values[values != value], known)]
    return []


def tame_limits(values: np.ndarray) -> tuple[float, float]:
    """Limits that only a few wild values pass. An end that has none is infinite."""
    values = np.sort(values[~np.isnan(values)]).astype(float)
    if len(values) < FEWEST_VALUES or values[len(values) // 20] == values[-len(values) // 20]:
        return -math.inf, math.inf
    most = max(int(WILD_SHARE * len(values)), 2)

    def upper(ordered: np.ndarray) -> float:
        tail = ordered[-most - 1 :]
        widths = tail[:-1] - ordered[most]
        leaps = np.flatnonzero((np.diff(tail) > WILD_GAP * widths) & (widths > 0))
        return float(tail[leaps[0]] + WILD_GAP * widths[leaps[0]]) if len(leaps) else math.inf

    return -upper(-values[::-1]), upper(values)


@dataclass(frozen=True)
class WildInputs:
    """By a column's place: the ``stand_ins`` for its gaps, and the ``limits`` of its tame values."""

    stand_ins: dict[int, list[float]] = field(default_factory=dict)
    limits: dict[int, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, numbers: np.ndarray) -> "WildInputs":
        """Of [rows, columns]."""
        if not numbers.size:
            return cls()
        low, high = np.fmin.reduce(numbers).astype(float), np.fmax.reduce(numbers).astype(float)
        coded = [n for n in range(len(low)) if _is_code(float(low[n])) or _is_code(float(high[n]))]
        known = {value for n in coded for value in stand_ins(numbers[:, n])}
        gaps = {n: found for n in coded if known and (found := stand_ins(numbers[:, n], known))}
        # Sorting every column would be slow, and a wild value lies far outside the bulk of a few rows too.
        some = np.sort(numbers[:: len(numbers) // 1000 + 1], 0).astype(float)
        present = (~np.isnan(some)).sum(0)
        bottom, top = (some[(share * present).astype(int), np.arange(len(low))] for share in (0.1, 0.9))
        suspects = np.flatnonzero(np.fmax(high - top, bottom - low) > WILD_GAP / 2 * (top - bottom)).tolist()
        limits = {
            n: tame_limits(numbers[~np.isin(numbers[:, n], gaps.get(n, [])), n]) for n in {*suspects, *gaps}
        }
        return cls(gaps, {n: list(limits[n]) for n in sorted(limits) if np.isfinite(limits[n]).any()})

    @property
    def codes(self) -> set[float]:
        return {value for values in self.stand_ins.values() for value in values}


def wild_targets(targets: np.ndarray, known: Collection[float]) -> np.ndarray:
    """Which quantities are stand-ins or wild."""
    coded = np.isin(targets, stand_ins(targets.astype(float), known))
    low, high = tame_limits(targets[~coded].astype(float))
    return coded | (targets < low) | (targets > high)
