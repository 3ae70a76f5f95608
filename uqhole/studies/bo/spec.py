"""Reads and checks a BO study's file."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from uqhole.errors import UserError, require
from uqhole.runs.jobs.axes import check_axis, check_count, check_keys, read_seeds
from uqhole.studies.bo.acquisition import Acquisition
from uqhole.studies.bo.entries import check_whole, is_number
from uqhole.studies.bo.problems.base import Problem
from uqhole.studies.bo.problems.choice import read_problems
from uqhole.studies.bo.surrogates.choice import BUILT_IN, SurrogateChoice

MOST_POINTS = 1_000_000
AXES: dict[str, Any] = {
    "problems": None,
    "surrogates": list(BUILT_IN),
    "acquisitions": ["ei"],
    "recalibrate": [False],
    "scales": [1.0],
    "seeds": [0],
}


@dataclass(frozen=True)
class Protocol:
    """Holds what all runs share. Recalibration uses ``folds`` folds, renewed every ``refresh`` steps."""

    steps: int = 90
    initial: int = 10
    pool: int = 5000
    test: int = 5000
    noise: float = 0.1
    folds: int = 5
    refresh: int = 5

    def check(self) -> None:
        least = {"steps": 1, "initial": 2, "pool": 3, "test": 1, "folds": 2, "refresh": 1}
        for name, value in least.items():
            check_whole(getattr(self, name), value, name)
        require(max(self.pool, self.test) <= MOST_POINTS, f"pool and test can be {MOST_POINTS:,} at most.")
        require(is_number(self.noise) and self.noise >= 0, f"noise must be 0 or more, not {self.noise!r}.")


@dataclass(frozen=True)
class Study:
    """Holds a checked study. ``content`` is its file with the defaults filled in."""

    content: dict[str, Any]
    protocol: Protocol
    problems: list[Problem]
    surrogates: list[SurrogateChoice]
    acquisitions: list[Acquisition]
    recalibrate: list[bool]
    scales: list[float]
    seeds: list[int]

    @classmethod
    def of(cls, content: dict[str, Any], home: Path = Path(), source: str = "The study") -> "Study":
        """Check everything before anything runs. A table's path is relative to ``home``."""
        defaults = AXES | {field.name: field.default for field in fields(Protocol)}
        check_keys(content, defaults, source)
        content = defaults | content
        for axis in ("acquisitions", "recalibrate", "scales"):
            if not isinstance(content[axis], list):
                content[axis] = [content[axis]]
        content["seeds"] = read_seeds(content["seeds"], source)
        for axis in AXES:
            check_axis(content[axis], f"{source}: {axis}")
        content["problems"] = [_anchored(entry, home) for entry in content["problems"]]
        try:
            study = cls._build(content)
        except UserError as error:
            raise UserError(f"{source}: {error}") from error
        check_count(math.prod(len(getattr(study, axis)) for axis in AXES), "runs", source)
        return study

    @classmethod
    def _build(cls, content: dict[str, Any]) -> "Study":
        protocol = Protocol(**{key: value for key, value in content.items() if key not in AXES})
        protocol.check()
        recalibrate, scales = content["recalibrate"], content["scales"]
        require(
            all(isinstance(value, bool) for value in recalibrate),
            "recalibrate must be true, false, or [false, true] to compare them.",
        )
        require(
            not any(recalibrate) or protocol.initial >= max(protocol.folds, 4),
            "recalibrating needs at least 4 initial points, and one for each fold. Raise initial.",
        )
        require(all(is_number(c) and c > 0 for c in scales), "scales must be positive numbers.")
        acquisitions = [Acquisition.of(entry) for entry in content["acquisitions"]]
        surrogates = [SurrogateChoice.of(entry) for entry in content["surrogates"]]
        problems = [problem for entry in content["problems"] for problem in read_problems(entry)]
        _check_distinct("scales", (f"{c:g}" for c in scales))
        _check_distinct("acquisitions", (acquisition.label for acquisition in acquisitions))
        _check_distinct("surrogates", (surrogate.name for surrogate in surrogates))
        _check_distinct("problems", (problem.label for problem in problems))
        for problem in problems:
            pool = problem.sizes(protocol.pool, protocol.test)[0]
            require(
                protocol.initial + protocol.steps <= pool,
                f"{problem.name} has a pool of {pool:,} points, fewer than the {protocol.initial:,} initial "
                f"points and {protocol.steps:,} steps. Lower steps.",
            )
        scales = [float(c) for c in scales]
        return cls(
            content, protocol, problems, surrogates, acquisitions, recalibrate, scales, content["seeds"]
        )


def _anchored(entry: Any, home: Path) -> Any:
    if isinstance(entry, dict) and isinstance(entry.get("table"), str | Path):
        return entry | {"table": str((home / Path(entry["table"]).expanduser()).absolute())}
    return entry


def _check_distinct(axis: str, labels: Iterable[str]) -> None:
    label, count = Counter(labels).most_common(1)[0]
    require(count == 1, f"{axis} has {label!r} twice. Remove one, or give it another name.")
