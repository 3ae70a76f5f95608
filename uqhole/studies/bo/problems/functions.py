"""Problems that are a function on a box: SigOpt's, BoTorch's and the user's."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from uqhole.config.plugins import import_class
from uqhole.config.source import source_digest
from uqhole.errors import UserError, require
from uqhole.studies.bo.entries import is_number
from uqhole.studies.bo.extra import needs_botorch
from uqhole.studies.bo.problems.base import Problem
from uqhole.studies.bo.problems.sigopt import ANY, FROM_TWO, FUNCTIONS

MULTIMODAL: dict[str, Sequence[int]] = {
    "Branin": [2],
    "DropWave": [2],
    "EggHolder": [2],
    "Griewank": ANY,
    "Hartmann": [3, 4, 6],
    "HolderTable": [2],
    "Levy": FROM_TWO,
    "Michalewicz": [2, 5, 10],
    "Rastrigin": ANY,
    "Shekel": [4],
    "SixHumpCamel": [2],
    "StyblinskiTang": ANY,
}
"""BoTorch's functions, and their dimensions."""


class BoxProblem(Problem):
    bounds: np.ndarray  # [dim, 2]

    @abstractmethod
    def evaluate(self, x: np.ndarray) -> np.ndarray:
        """Return the objective's values [points] at x [points, dim]."""

    def identity(self) -> Any:
        return [self.name, self.bounds.tolist()]

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x = random.uniform(self.bounds[:, 0], self.bounds[:, 1], size=(count, self.dim))
        return x, self.evaluate(x)


class SigOptProblem(BoxProblem):
    family = "synthetic"

    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim
        self.bounds = np.broadcast_to(np.array(FUNCTIONS[name].box, dtype=float), (dim, 2))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return FUNCTIONS[self.name].formula(x)


class MultimodalProblem(BoxProblem):
    family = "multimodal"

    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim
        self.bounds = self._function().bounds.T.numpy()

    def _function(self) -> Any:
        with needs_botorch(f"The problem {self.name}"):
            from botorch import test_functions
        options = {"dim": self.dim} if len(MULTIMODAL[self.name]) > 1 else {}
        return getattr(test_functions, self.name)(**options)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._function()(torch.from_numpy(x)).numpy()


def _is_range(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and all(map(is_number, pair)) and pair[0] < pair[1]


class UserFunction(BoxProblem):
    """The user's objective, which ``path`` names: a function from an array [dim] to a number."""

    def __init__(self, name: str, path: str, bounds: Any, sign: int) -> None:
        require(
            isinstance(bounds, list) and bounds and all(map(_is_range, bounds)),
            f"{path} needs bounds: a pair [low, high] for each input, as in [[0, 1], [-5, 5]].",
        )
        self.name = self.family = name
        self.path, self.sign, self.dim, self.bounds = path, sign, len(bounds), np.array(bounds, dtype=float)
        self.sample(1, np.random.default_rng(0))

    def identity(self) -> Any:
        return [super().identity(), self.path, self.sign, source_digest(self.path)]

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        function, values = import_class(self.path), np.empty(len(x))
        for row, point in enumerate(x):
            try:
                values[row] = float(function(point.copy()))
            except Exception as error:
                raise UserError(
                    f"{self.path} failed at {point.tolist()} ({type(error).__name__}: {error}). "
                    "It must take one point, as an array, and return one number."
                ) from error
            require(
                np.isfinite(values[row]),
                f"{self.path} gave {values[row]} at {point.tolist()}. A study needs a value everywhere "
                "within the bounds; uqhole.Optimiser takes evaluations that fail.",
            )
        return self.sign * values
