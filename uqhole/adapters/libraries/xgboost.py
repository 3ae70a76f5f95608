"""XGBoost's scikit-learn models, and its own ``Booster``."""

import json
from typing import Any

import numpy as np

from uqhole.adapters.libraries.base import LibraryAdapter, of_classes, of_margins
from uqhole.adapters.libraries.sklearn import SklearnAdapter
from uqhole.core.description import Task


class XGBoostAdapter(SklearnAdapter):
    """Reads an ``XGBClassifier`` or an ``XGBRegressor``."""

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        self.takes_new_categories = model is not self.last

    def probabilities(self, rows: Any) -> np.ndarray:
        found = super().probabilities(rows)
        if self.last.objective != "binary:logitraw":
            return found
        return of_margins(found if self.has_labels else found[:, 1], self.has_labels)  # they are margins


class XGBoostBoosterAdapter(LibraryAdapter):
    """Reads a ``Booster``. One with the user's own objective records squared error, so ``task`` decides."""

    predicts_likeliest, takes_new_categories = True, False

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        learner = json.loads(model.save_config())["learner"]
        self.objective, count = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
        may_classify = self.objective in ("reg:squarederror", "reg:logistic") and task == "classification"
        if count > 1 or may_classify or self.objective.startswith("binary"):
            self.classes = list(range(max(count, 2)))
        self.has_classes = count > 1

    def _predict(self, rows: Any, **options: Any) -> np.ndarray:
        from xgboost import DMatrix

        return self.call(
            lambda own: self.model.predict(DMatrix(own, enable_categorical=True), **options), rows
        )

    def predict(self, rows: Any) -> np.ndarray:
        if not (self.classes or self.has_labels):
            return self._predict(rows)
        margins = self._predict(rows, output_margin=True)
        return margins.argmax(1) if self.has_classes else (margins > 0).astype(int)

    def probabilities(self, rows: Any) -> np.ndarray:
        if self.objective in ("binary:logistic", "multi:softprob"):
            return of_classes(self._predict(rows))
        return of_margins(self._predict(rows, output_margin=True), self.has_labels)

    def feature_names(self) -> Any:
        return self.model.feature_names or ()
