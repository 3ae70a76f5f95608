"""Any of uqhole's methods as a surrogate. It is fitted afresh, in memory, at each step."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from uqhole.data.module import DataModule
from uqhole.errors import UserNotice, require
from uqhole.methods.base.predictor import Predictor
from uqhole.runs.fitting import fit_model
from uqhole.studies.bo.entries import check_whole
from uqhole.studies.bo.predictive import Predictive
from uqhole.studies.bo.surrogates.base import Surrogate


class MethodSurrogate(Surrogate):
    """Fits the new method that ``make`` gives, for ``max_epochs`` if it takes gradient steps."""

    def __init__(self, make: Callable[[], Predictor], max_epochs: int = 300) -> None:
        check_whole(max_epochs, 1, "max_epochs")
        require((method := make()).capabilities.regresses, f"{type(method).__name__} only classifies")
        self.make, self.max_epochs = make, max_epochs

    def fit(self, x: Tensor, y: Tensor) -> None:
        # Every observation is too costly to hold out, and none is a mistake for being far from the others.
        whole: dict[str, Any] = {"split": "random", "test_size": 0, "val_size": 0, "keep_extremes": True}
        data = DataModule((x, y), task="regression", standardise=False, **whole)
        with warnings.catch_warnings(action="ignore", category=UserNotice):
            self.model = fit_model(self.make(), data, int(torch.randint(2**31, ())), self.max_epochs)

    def predict(self, x: Tensor) -> Predictive:
        scores = self.model.scores(x)
        return Predictive(scores["prediction"], scores["epistemic"].sqrt(), scores["aleatoric"].sqrt())

    def draw(self, x: Tensor) -> Tensor:
        """Pick one of the method's samples, each of which is one function over all the points."""
        samples = self.model.sample(x)[..., 0].double()
        return samples[torch.randint(len(samples), ())]
