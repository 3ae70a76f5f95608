"""scikit-learn's estimators, and any other model with their interface."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from uqhole.adapters.libraries.base import LibraryAdapter, of_classes
from uqhole.core.description import Task
from uqhole.errors import require

_BY_PROBABILITY = ("HistGradientBoosting", "GradientBoosting", "RandomForest", "ExtraTrees")


def last_step(model: Any) -> Any:
    """Find the estimator whose outputs a Pipeline, a search or a frozen model passes on unchanged."""
    if isinstance(model, FrozenEstimator):
        return last_step(model.estimator)
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", model)
    return model if inner is model else last_step(inner)


class SklearnAdapter(LibraryAdapter):
    """Reads ``predict``, and ``predict_proba`` where there is one."""

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        self.last, known = last_step(model), getattr(model, "classes_", None)
        kind = type(self.last)
        is_ensemble = kind.__module__.startswith("sklearn.ensemble.")
        self.predicts_likeliest = is_ensemble and kind.__name__.removesuffix("Classifier") in _BY_PROBABILITY
        self.has_labels = known is not None and len(known) > 0 and not np.isscalar(known[0])
        if self.has_labels:
            require(
                all(np.isin(own, (0, 1)).all() for own in model.classes_),
                f"The {self.name} has several targets whose classes are not 0 and 1. Mend a model for each.",
            )
        elif known is not None:
            self.classes = np.asarray(known).tolist() or None

    def predict(self, rows: Any) -> np.ndarray:
        return np.asarray(self.call(self.model.predict, rows))

    def probabilities(self, rows: Any) -> np.ndarray:
        if not hasattr(self.model, "predict_proba"):  # so it votes
            said = self.prediction(rows).numpy()
            return np.eye(len(self.classes))[said] if self.classes else said
        found = self.call(self.model.predict_proba, rows)
        if self.has_labels and isinstance(found, list):  # a label that was always 0 has no column for 1
            each = zip(found, self.model.classes_, strict=True)
            return np.stack([own[:, known == 1].sum(1) for own, known in each], 1)
        return of_classes(np.asarray(found))

    def logits(self, rows: Any) -> np.ndarray:
        has_margins = hasattr(self.model, "decision_function") and not hasattr(self.model, "predict_proba")
        # One-versus-one margins belong to pairs of classes.
        if self.classes and has_margins and getattr(self.last, "decision_function_shape", "") != "ovo":
            margins = np.asarray(self.call(self.model.decision_function, rows), float)
            margins = np.stack([-margins, margins], 1) if margins.ndim == 1 else margins
            if margins.shape[1] == len(self.classes):
                return margins
        return super().logits(rows)
