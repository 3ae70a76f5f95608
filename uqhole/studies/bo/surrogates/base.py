"""Defines the interface of a surrogate, which is a model of the objective."""

from abc import ABC, abstractmethod
from copy import deepcopy

import torch
from torch import Tensor

from uqhole.studies.bo.predictive import Predictive


def fold_of(size: int, folds: int) -> Tensor:
    """Give each point a fold that stays as points are added, so a fold's model never meets its points."""
    return torch.arange(size) % folds


class Surrogate(ABC):
    """A model of the objective. Inputs [points, dim] and values [points] are standardised float64.

    Draw random numbers from PyTorch's global generator, which uqhole seeds.
    """

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor) -> None:
        """Learn from all the observations so far. A later call has the same ones, and more after them."""

    @abstractmethod
    def predict(self, x: Tensor) -> Predictive:
        """Return the prediction at each point."""

    def draw(self, x: Tensor) -> Tensor:
        """Draw one function's values, for Thompson sampling. By default the points are independent."""
        predictive = self.predict(x)
        return predictive.mean + predictive.latent_std * torch.randn_like(predictive.mean)

    def held_out(self, x: Tensor, y: Tensor, folds: int) -> Predictive:
        """Predict each point by a model of the other folds. This instance is never the live one."""
        if not hasattr(self, "_fold_models"):
            self._fold_models = [deepcopy(self) for _ in range(folds)]
        mean, latent_std, noise_std = torch.empty(3, len(y), dtype=y.dtype)
        for fold, model in enumerate(self._fold_models):
            held = fold_of(len(y), folds) == fold
            model.fit(x[~held], y[~held])
            with torch.no_grad():
                part = model.predict(x[held])
            mean[held], latent_std[held], noise_std[held] = part.mean, part.latent_std, part.noise_std
        return Predictive(mean, latent_std, noise_std)
