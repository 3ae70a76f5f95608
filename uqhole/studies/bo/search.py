"""Takes one step of the search, for the study and for the ask/tell optimiser."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from uqhole.core.seeds import seeded
from uqhole.errors import require
from uqhole.studies.bo.acquisition import Acquisition
from uqhole.studies.bo.predictive import Adjustment, Predictive
from uqhole.studies.bo.surrogates.base import Surrogate


def standardiser(values: Tensor) -> Callable[[Tensor], Tensor]:
    """Make a function that z-scores by the columns of ``values``. A constant one is only centred."""
    unit = values.abs().amax(0).clamp(min=1e-300)  # so that no square overflows
    std, mean = torch.std_mean(values / unit, 0, correction=0)
    return lambda other: (other / unit - mean) / std.where(std > 1e-14, 1)


class Search:
    """Fits a surrogate and chooses points, under one adjustment that scores and choices both see.

    Each use of chance has a stream of its own, so that recalibrating does not alter the live model.
    """

    def __init__(
        self, build: Callable[[], Surrogate], acquisition: Acquisition, seed: int, scale: float = 1.0
    ) -> None:
        self.model, self.judge = build(), build()
        self.acquisition, self.seed, self.scale = acquisition, seed, scale
        self.adjustment = Adjustment(scale=scale)

    def fit(self, x: Tensor, y: Tensor) -> None:
        self.size, self.best = len(y), float(y.min())
        with seeded(self.seed, "fit", self.size):
            self.model.fit(x, y)

    def recalibrate(self, x: Tensor, y: Tensor, folds: int) -> None:
        with seeded(self.seed, "recalibrate", len(y)):
            found = Adjustment.recalibrating(self.judge.held_out(x, y, folds).residuals(y))
        self.adjustment = replace(found, scale=found.scale * self.scale)

    def predict(self, x: Tensor) -> Predictive:
        return self.adjustment.apply(self._predict_raw(x))

    def choose(self, candidates: Tensor) -> int:
        """Return the row of the best candidate. Ties go to the lowest mean, and then to chance."""
        raw = self._predict_raw(candidates)
        predictive = self.adjustment.apply(raw)

        def draw() -> Tensor:
            return predictive.mean + self.adjustment.scale * (self.model.draw(candidates) - raw.mean)

        with seeded(self.seed, "choose", self.size):
            rows = torch.arange(len(candidates))
            for worth in (self.acquisition.worth(predictive, self.best, draw), -predictive.mean):
                rows = rows[worth[rows] == worth[rows].max()]
            return int(rows[torch.randint(len(rows), ())])

    def _predict_raw(self, x: Tensor) -> Predictive:
        with seeded(self.seed, "predict", self.size), torch.no_grad():
            predictive = self.model.predict(x)
        name = type(self.model).__name__
        require(
            isinstance(predictive, Predictive)
            and predictive.mean.shape == predictive.latent_std.shape == (len(x),),
            f"{name}.predict must return a uqhole.Predictive whose mean and latent_std have shape [points].",
        )
        require(
            bool((predictive.mean + predictive.std).isfinite().all()),
            f"{name} predicted NaN or infinity after {self.size} observations. Check its options.",
        )
        return predictive
