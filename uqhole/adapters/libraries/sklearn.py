"""scikit-learn's estimators, and any other model with their interface."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from uqhole.adapters.libraries.base import LibraryAdapter, of_classes
from uqhole.core.description import Task
from uqhole.errors import require

_BY_PROBABILITY = ("HistGradientBoosting", "GradientBoosting", "RandomForest", "ExtraTrees")
_BOOSTERS = ("xgboost", "lightgbm", "catboost")


def steps_of(model: Any) -> list[Any]:
    """List what a Pipeline, a search or a frozen model runs in turn. The last gives its outputs."""
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if isinstance(model, Pipeline):
        return [own for _, step in model.steps if step not in (None, "passthrough") for own in steps_of(step)]
    return steps_of(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def last_step(model: Any) -> Any:
    return steps_of(model)[-1]


class SklearnAdapter(LibraryAdapter):
    """Reads ``predict``, and ``predict_proba`` where there is one."""

    def __init__(self, model: Any, task: Task | None) -> None:
        super().__init__(model, task)
        self.last, known = last_step(model), getattr(model, "classes_", None)
        kind = type(self.last)
        is_ensemble = kind.__module__.startswith("sklearn.ensemble.")
        self.predicts_likeliest = is_ensemble and kind.__name__.removesuffix("Classifier") in _BY_PROBABILITY
        has_margins = hasattr(model, "decision_function")
        has_link = has_margins or kind.__module__.partition(".")[0] in _BOOSTERS
        # One-versus-one margins belong to pairs of classes.
        is_paired = getattr(self.last, "decision_function_shape", "") == "ovo"
        self.gives_margins = has_margins and not (hasattr(model, "predict_proba") or is_paired)
        self.counts_votes = not (has_link and hasattr(model, "predict_proba"))
        self.has_threshold = "ThresholdClassifier" in kind.__name__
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
        if self.classes and self.gives_margins:
            margins = np.asarray(self.call(self.model.decision_function, rows), float)
            margins = np.stack([-margins, margins], 1) if margins.ndim == 1 else margins
            if margins.shape[1] == len(self.classes):
                return margins
        return super().logits(rows)
