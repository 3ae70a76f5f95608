"""Defines a problem, and the pool and test set that a seed draws from it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.studies.bo.search import standardiser


@dataclass(frozen=True)
class Points:
    """Inputs [points, dim], the objective's values, and what is observed of them."""

    x: Tensor
    true: Tensor
    y: Tensor


class Problem(ABC):
    """An objective to minimise. The results of the problems of one ``family`` are averaged together."""

    name: str
    dim: int
    family: str

    @property
    def label(self) -> str:
        return f"{self.name} {self.dim}D"

    @abstractmethod
    def identity(self) -> Any:
        """Return plain values that change whenever the objective does."""

    def sizes(self, pool: int, test: int) -> tuple[int, int]:
        """Return the sizes that the pool and the test set get, when these are asked for."""
        return pool, test

    @abstractmethod
    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw points in random order, with their values."""

    def added_noise(self, noise: float) -> float:
        return noise

    def draw(self, pool: int, test: int, noise: float, random: np.random.Generator) -> tuple[Points, Points]:
        """Draw the pool and the test set, z-scored on the pool. ``noise`` is a share of the spread."""
        pool, test = self.sizes(pool, test)
        x, true = (torch.tensor(part, dtype=torch.float64) for part in self.sample(pool + test, random))
        x, true = standardiser(x[:pool])(x), standardiser(true[:pool])(true)
        errors = torch.from_numpy(random.standard_normal(len(true)))
        y = true + self.added_noise(noise) * true[:pool].std(correction=0) * errors
        in_units = standardiser(y[:pool])
        true, y = in_units(true), in_units(y)
        return Points(x[:pool], true[:pool], y[:pool]), Points(x[pool:], true[pool:], y[pool:])
