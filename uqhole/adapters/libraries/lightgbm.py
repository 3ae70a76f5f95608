"""LightGBM's scikit-learn models, and its own ``Booster``. Both take columns by position alone."""

import warnings
from typing import Any

import numpy as np

from uqhole.adapters.libraries.base import LibraryAdapter, of_classes, of_margins
from uqhole.adapters.libraries.sklearn import SklearnAdapter
from uqhole.core.description import Task
from uqhole.errors import require


class LightGBMAdapter(SklearnAdapter):
    """Reads an ``LGBMClassifier`` or an ``LGBMRegressor``.

    With the user's own objective, a classifier's ``predict`` and ``predict_proba`` both give raw scores.
    """

    def predict(self, rows: Any) -> np.ndarray:
        if self.classes and callable(self.last.objective):
            return np.asarray(self.classes)[self.probabilities(rows).argmax(1)]
        return super().predict(rows)

    def probabilities(self, rows: Any) -> np.ndarray:
        if not callable(self.last.objective):
            return super().probabilities(rows)
        with warnings.catch_warnings(action="ignore"):  # which says just that
            return of_margins(self.call(self.model.predict_proba, rows))


class LightGBMBoosterAdapter(LibraryAdapter):
    """Reads a ``Booster``, which predicts at its ``best_iteration``."""

    predicts_likeliest = True

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        found = model.dump_model(num_iteration=1)
        self.objective, count = found.get("objective", "custom").split()[0], found["num_class"]
        require(
            self.objective != "custom" or task or count > 1,
            "The Booster has an objective of its own, and no labels show whether it gives a logit or a "
            "quantity. Give task='classification' or task='regression'.",
        )
        may_classify = self.objective in ("custom", "cross_entropy") and task == "classification"
        if count > 1 or may_classify or self.objective == "binary":
            self.classes = list(range(max(count, 2)))

    def predict(self, rows: Any) -> np.ndarray:
        return self.probabilities(rows).argmax(1) if self.classes else self.call(self.model.predict, rows)

    def probabilities(self, rows: Any) -> np.ndarray:
        found = self.call(self.model.predict, rows)
        return of_margins(found) if self.objective == "custom" else of_classes(found)

    def feature_names(self) -> Any:
        return self.model.feature_name()
