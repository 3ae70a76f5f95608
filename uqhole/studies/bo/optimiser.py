"""Optimises a user's own function: ask for a point, and tell its value."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from uqhole.core.seeds import derive_seed
from uqhole.errors import UserError, notify, require
from uqhole.storage.files import read_json, write_json, writing
from uqhole.studies.bo.acquisition import Acquisition
from uqhole.studies.bo.entries import check_whole, is_number
from uqhole.studies.bo.search import Search, standardiser
from uqhole.studies.bo.space import Choice, Point, Real, Space
from uqhole.studies.bo.surrogates.choice import SurrogateChoice

CANDIDATES = 2500  # anywhere, and as many again near the best points
NEAR = 0.15  # of a parameter's range
WILD = 20  # times as far above the first points' median as the best is below it


class Optimiser:
    """Minimises an expensive function. What it asks depends only on its options and on what it was told.

    Args:
        space: Each parameter's name, and its ``Real``, ``Integer`` or ``Choice``.
        surrogate: A name or a mapping, as in a study file; or any method, such as ``LangevinEnsemble()``.
        acquisition: A name or a mapping, as in a study file.
        initial: The number of random points before the surrogate is used.
        maximise: Look for the highest value.
        seed: Of all its random choices.
        path: A JSON file that is kept up to date. If it is there already, the search carries on from it.
    """

    def __init__(
        self,
        space: Mapping[str, Real | Choice],
        surrogate: Any = "gp",
        acquisition: str | Mapping[str, Any] = "ei",
        *,
        initial: int = 10,
        maximise: bool = False,
        seed: int = 0,
        path: str | Path | None = None,
    ) -> None:
        check_whole(initial, 2, "initial")
        check_whole(seed, 0, "seed")
        self._space = Space(dict(space) if isinstance(space, Mapping) else space)
        self._surrogate, self._acquisition = SurrogateChoice.of(surrogate), Acquisition.of(acquisition)
        self._initial, self._sign, self._seed = initial, -1 if maximise else 1, seed
        self._path = Path(path).expanduser().absolute() if path else None
        self._history: list[tuple[Point, float | None]] = []
        self._pending: list[Point] = []
        with self._synchronised():
            self._unanswered = list(self._pending)

    @classmethod
    def load(cls, path: str | Path) -> "Optimiser":
        """Carry on from a file, with the space and the options that it records."""
        with _refusing_other_files(Path(path)):
            state = read_json(Path(path).expanduser())
            if "class_path" in json.dumps(arguments := state["options"]["surrogate"]["init_args"]):
                import_module("uqhole.config.trust").require_trusted(
                    {"class_path": "uqhole.Predictor", "init_args": arguments}, None, path
                )
            return cls(Space.from_json(state["space"]).parameters, **state["options"], path=path)

    @property
    def history(self) -> list[tuple[Point, float | None]]:
        """Each point that was told, with its value, or None if it failed."""
        return [(dict(point), value) for point, value in self._history]

    @property
    def best(self) -> tuple[Point, float] | None:
        """The point with the best value, and that value; or None, before any evaluation has succeeded."""
        return next(iter(self._ranked()), None)

    def ask(self) -> Point:
        """Return the next point to evaluate. After a restart, points that were never told come first."""
        with self._synchronised():
            self._unanswered = [point for point in self._unanswered if point in self._pending]
            if self._unanswered:
                return dict(self._unanswered.pop(0))
            self._pending.append(self._propose())
            return dict(self._pending[-1])

    def tell(self, point: Mapping[str, Any], value: Any) -> None:
        """Record any point's value. None, NaN or infinity records a failure, which the search then avoids."""
        checked = self._space.check(dict(point) if isinstance(point, Mapping) else point)
        try:
            number = math.nan if value is None else float(value)
        except (TypeError, ValueError) as error:
            raise UserError(f"A value must be a number, or None for a failure, not {value!r:.80}.") from error
        with self._synchronised():
            self._history.append((checked, number if math.isfinite(number) else None))
            if answered := self._answered_by(checked):
                self._pending.remove(answered)

    def _answered_by(self, told: Point) -> Point | None:
        """Find the nearest point under way that this one is, or could be once it is rounded."""
        if not self._pending:
            return None
        gaps = abs(self._space.features(self._pending) - self._space.features([told]))
        near = abs(self._space.to_unit(self._pending) - self._space.to_unit([told])) <= NEAR
        for index in np.argsort(gaps.max(1), kind="stable"):
            pairs = zip(self._pending[index].values(), told.values(), near[index], strict=True)
            if all(_may_stand_for(*pair) for pair in pairs):
                return self._pending[index]
        return None

    def _clipped(self, values: list[float]) -> list[float]:
        """Lower any loss that is far off the scale of the first points to the worst ordinary one."""
        first = values[: max(self._initial, 3)]
        middle = float(np.quantile(first, 0.5, method="lower"))
        fence = middle + WILD * (middle - min(values)) if middle > min(values) else math.inf
        worst = max(value for value in values if value <= fence)
        return [min(value, worst) for value in values]

    def _ranked(self) -> list[tuple[Point, float]]:
        succeeded = [(point, value) for point, value in self.history if value is not None]
        return sorted(succeeded, key=lambda entry: self._sign * entry[1])

    def _propose(self) -> Point:
        tried = [point for point, _ in self._history] + self._pending
        random, ranked = np.random.default_rng(derive_seed(self._seed, "ask", len(tried))), self._ranked()
        units = random.random((CANDIDATES, len(self._space.parameters)))
        if len(tried) < self._initial or len(ranked) < 2:
            return self._untried(units, tried)[0]
        centres = random.choice(self._space.to_unit([point for point, _ in ranked[:3]]), CANDIDATES)
        steps = random.standard_normal(units.shape) * 10 ** random.uniform(-2, -0.5, (CANDIDATES, 1))
        candidates = self._untried(np.vstack([units, (centres + steps).clip(0, 1)]), tried)

        # A failure counts as the worst value so far, and a point under way as the mean one.
        losses = self._clipped([self._sign * value for _, value in self._history if value is not None])
        each = iter(losses)
        values = [max(losses) if value is None else next(each) for _, value in self._history]
        standardised = standardiser(torch.tensor(sorted(losses), dtype=torch.float64))
        y = standardised(torch.tensor(values, dtype=torch.float64))
        search = Search(self._surrogate.build, self._acquisition, self._seed)
        x, inputs = (torch.from_numpy(self._space.features(points)) for points in (tried, candidates))
        try:
            with torch.enable_grad():
                search.fit(x, torch.cat([y, y.new_zeros(len(self._pending))]))
            return candidates[search.choose(inputs)]
        except UserError as error:
            notify(f"{error} A random point takes the place of its choice.")
            return candidates[0]

    def _untried(self, units: np.ndarray, tried: list[Point]) -> list[Point]:
        """Make points of the units, less those that were tried unless a small space has no others."""
        candidates = {tuple(point.values()): point for point in self._space.from_unit(units)}
        seen = {tuple(point.values()) for point in tried}
        return [point for key, point in candidates.items() if key not in seen] or list(candidates.values())

    @contextmanager
    def _synchronised(self) -> Iterator[None]:
        """Read the file before a change and write it after, under a lock, so that processes can share it."""
        if self._path is None:
            yield
            return
        with writing(self._path), FileLock(self._path.with_name(f".{self._path.name}.lock")):
            if self._path.exists():
                self._read(self._path)
            yield
            write_json(self._path, self._state())

    def _read(self, path: Path) -> None:
        state = read_json(path)
        with _refusing_other_files(path):
            require(
                state["space"] == self._space.to_json() and state["options"]["maximise"] == (self._sign < 0),
                f"{path} holds a search over another space, or in the other direction. "
                "Open it with Optimiser.load, or choose another path.",
            )
            history = [(self._space.check(entry["point"]), entry["value"]) for entry in state["history"]]
            require(
                all(value is None or is_number(value) for _, value in history),
                f"{path} has a value that is neither a number nor null. Correct it.",
            )
            self._history, self._pending = history, [self._space.check(point) for point in state["pending"]]

    def _state(self) -> dict[str, Any]:
        return {
            "space": self._space.to_json(),
            "options": {
                "surrogate": asdict(self._surrogate),
                "acquisition": {"name": self._acquisition.name, **self._acquisition.options},
                "initial": self._initial,
                "maximise": self._sign < 0,
                "seed": self._seed,
            },
            "history": [{"point": point, "value": value} for point, value in self._history],
            "pending": self._pending,
        }


def _may_stand_for(asked: Any, told: Any, near: bool) -> bool:
    if asked == told or not (is_number(asked) and is_number(told)):
        return bool(asked == told)
    return near or any(round(asked, digits) == told != 0 for digits in range(-9, 10)) or round(asked) == told


@contextmanager
def _refusing_other_files(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not an optimiser's state ({error!r}). Check the path.") from error
