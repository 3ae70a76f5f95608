"""Defines the parameters that an ask/tell optimiser searches."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from uqhole.errors import require
from uqhole.studies.bo.entries import is_number


@dataclass(frozen=True)
class Real:
    """A number from ``low`` to ``high``. With ``log``, it is searched on a logarithmic scale."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        require(
            is_number(self.low) and is_number(self.high) and self.low < self.high,
            f"{self} needs finite bounds, with low below high.",
        )
        require(not self.log or self.low > 0, f"{self} is on a log scale, so low must be above 0.")
        for name in ("low", "high"):  # NumPy's numbers become Python's, which JSON takes
            object.__setattr__(self, name, self._plain(getattr(self, name)))

    def _plain(self, value: Any) -> Any:
        return float(value)

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _warp(self, value: Any) -> Any:
        return np.log(value) if self.log else value

    def _check(self, name: str, value: Any) -> Any:
        require(
            is_number(value) and self.low <= value <= self.high,
            f"{name} must be a number from {self.low} to {self.high}, not {value!r}.",
        )
        return self._plain(value)

    def _from_unit(self, units: np.ndarray) -> list[Any]:
        low, high = map(self._warp, self._ends())
        values = low + units * (high - low)
        return (np.exp(values) if self.log else values).clip(self.low, self.high).tolist()

    def _to_unit(self, values: Sequence[Any]) -> np.ndarray:
        low, high = map(self._warp, self._ends())
        return (self._warp(np.array(values, dtype=float)) - low) / (high - low)

    def _features(self, values: Sequence[Any]) -> np.ndarray:
        """Encode values as a surrogate's inputs, with mean 0 and variance 1 over the range."""
        return (self._to_unit(values)[:, None] - 0.5) * math.sqrt(12)


class Integer(Real):
    """A whole number from ``low`` to ``high``, both included."""

    def _plain(self, value: Any) -> int:
        require(value == int(value), f"{self} takes whole numbers, not {value!r}.")
        return int(value)

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5  # so that the end values get a full share

    def _from_unit(self, units: np.ndarray) -> list[Any]:
        return [round(value) for value in super()._from_unit(units)]


@dataclass(frozen=True)
class Choice:
    """One of some strings, numbers, booleans or None, in no order."""

    values: Sequence[Any]

    def __post_init__(self) -> None:
        require(isinstance(self.values, list | tuple) and self.values, "Choice needs a list of values.")
        object.__setattr__(self, "values", list(self.values))
        require(
            all(v is None or (type(v) in (str, int, float, bool) and v == v) for v in self.values),
            f"{self} can hold only strings, numbers, booleans and None, so that it can be saved.",
        )
        require(len(set(self.values)) == len(self.values), f"{self} has a value twice. Remove one.")

    def _check(self, name: str, value: Any) -> Any:
        require(value in self.values, f"{name} must be one of {self.values}, not {value!r}.")
        return self.values[self.values.index(value)]

    def _from_unit(self, units: np.ndarray) -> list[Any]:
        return [self.values[k] for k in (units * len(self.values)).astype(int).clip(0, len(self.values) - 1)]

    def _to_unit(self, values: Sequence[Any]) -> np.ndarray:
        return (np.array([self.values.index(value) for value in values]) + 0.5) / len(self.values)

    def _features(self, values: Sequence[Any]) -> np.ndarray:
        return np.eye(len(self.values))[[self.values.index(value) for value in values]]


KINDS = {"real": Real, "integer": Integer, "choice": Choice}
Point = dict[str, Any]


class Space:
    """Converts points between their named values, the unit cube and a surrogate's inputs."""

    def __init__(self, parameters: Any) -> None:
        require(
            isinstance(parameters, dict)
            and parameters
            and all(isinstance(k, str) and type(v) in KINDS.values() for k, v in parameters.items()),
            "The space must map names to uqhole.Real, uqhole.Integer or uqhole.Choice, "
            "as in {'rate': Real(1e-4, 1e-1, log=True)}.",
        )
        self.parameters: dict[str, Real | Choice] = dict(parameters)

    @classmethod
    def from_json(cls, content: dict[str, dict[str, Any]]) -> "Space":
        entries = {name: dict(entry.items()) for name, entry in content.items()}
        return cls({name: KINDS[entry.pop("kind")](**entry) for name, entry in entries.items()})

    def to_json(self) -> dict[str, dict[str, Any]]:
        return {name: {"kind": type(p).__name__.lower(), **asdict(p)} for name, p in self.parameters.items()}

    def check(self, point: Any) -> Point:
        require(
            isinstance(point, dict) and point.keys() == self.parameters.keys(),
            f"A point must be a dictionary of {', '.join(self.parameters)}, not {point!r:.120}.",
        )
        return {name: parameter._check(name, point[name]) for name, parameter in self.parameters.items()}

    def from_unit(self, units: np.ndarray) -> list[Point]:
        columns = [p._from_unit(u) for p, u in zip(self.parameters.values(), units.T, strict=True)]
        return [dict(zip(self.parameters, values, strict=True)) for values in zip(*columns, strict=True)]

    def to_unit(self, points: list[Point]) -> np.ndarray:
        return np.column_stack([p._to_unit([x[name] for x in points]) for name, p in self.parameters.items()])

    def features(self, points: list[Point]) -> np.ndarray:
        return np.hstack([p._features([x[name] for x in points]) for name, p in self.parameters.items()])
