"""CatBoost's classifier and regressor, and the plain ``CatBoost`` that ``catboost.train`` returns."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.adapters.libraries.base import of_margins
from uqhole.adapters.libraries.sklearn import SklearnAdapter
from uqhole.core.description import Task


class CatBoostAdapter(SklearnAdapter):
    """Reads a CatBoost model. A plain one's ``predict`` gives raw scores unless it is asked for classes."""

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        self.loss = self.last.get_all_params().get("loss_function", "")
        if self.loss.endswith("CrossEntropy") and not self.classes:
            self.classes = [0, 1]
        self.is_plain = bool(self.classes) and not hasattr(model, "predict_proba")
        self.counts_votes, self.gives_variance = False, self.loss == "RMSEWithUncertainty"

    def predict(self, rows: Any) -> np.ndarray:
        options = {"prediction_type": "Class"} if self.is_plain else {}
        said = np.asarray(self.call(self.model.predict, rows, **options))
        if self.classes and said.dtype.kind in "OU":  # it spells Booleans out
            places = pd.Index(map(str, self.classes)).get_indexer(pd.Index(said.ravel().astype(str)))
            return np.asarray(self.classes)[places]
        return said[:, 0] if self.gives_variance else said  # the mean, without its variance

    def __call__(self, rows: Any) -> tuple[Tensor, ...]:
        if not self.gives_variance:
            return super().__call__(rows)
        mean, variance = torch.as_tensor(self.call(self.model.predict, rows)).split(1, 1)
        return mean, mean[:, 0], variance

    def probabilities(self, rows: Any) -> np.ndarray:
        if not self.is_plain:
            return super().probabilities(rows)
        return of_margins(self.call(self.model.predict, rows), self.has_labels)

    def feature_names(self) -> Any:
        return self.model.feature_names_ if self.model is self.last else super().feature_names()
