"""What a fitted estimator or a native booster says of some rows."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from uqhole.adapters.base import SMALLEST_PROBABILITY, blaming
from uqhole.errors import UserError, require

TEXT = "text"
_BY_PROBABILITY = (
    "HistGradientBoostingClassifier",
    "GradientBoostingClassifier",
    "RandomForestClassifier",
    "ExtraTreesClassifier",
)


def _predicts_the_likeliest(model: Any) -> bool:
    """Whether its ``predict`` is known to repeat the work of ``predict_proba``.

    A tuned threshold's does not.
    """
    while type(model) is Pipeline:
        model = model[-1]
    kind = type(model)
    return kind.__module__.startswith("sklearn.ensemble.") and kind.__name__ in _BY_PROBABILITY


def _booster_classes(booster: Any) -> list[int] | None:
    """Of XGBoost's or LightGBM's own ``Booster``, whose ``predict`` gives probabilities."""
    if hasattr(booster, "save_config"):
        learner = json.loads(booster.save_config())["learner"]
        objective, count = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
    else:
        found = booster.dump_model(num_iteration=1)
        objective, count = found.get("objective", "custom").split()[0], found["num_class"]
    require(
        objective not in ("multi:softmax", "binary:logitraw", "binary:hinge", "custom"),
        f"A Booster with the objective {objective} gives no probabilities. Give its scikit-learn wrapper.",
    )
    return list(range(max(count, 2))) if objective.startswith(("binary", "multi")) else None


class Answers:
    """Called with rows, it gives outputs [rows, outputs], and predictions: class places or quantities."""

    takes_texts = False
    """Whether it takes a list of texts, which come as a frame's one column."""

    def __init__(self, model: Any) -> None:
        self.model, self.name = model, type(model).__name__
        require(
            hasattr(model, "predict") and not isinstance(model, type),
            f"mend takes a fitted estimator or a torch module, and this is a {self.name}.",
        )
        self.is_booster = self.name == "Booster"
        if hasattr(model, "__sklearn_tags__") and not hasattr(model, "is_fitted"):
            try:
                check_is_fitted(model)
            except NotFittedError:
                raise UserError(
                    f"The {self.name} is not fitted. Fit it first: mend never trains a model."
                ) from None
        require(
            getattr(model, "is_fitted", bool) is bool or model.is_fitted(), f"The {self.name} is not fitted."
        )
        known = _booster_classes(model) if self.is_booster else getattr(model, "classes_", None)
        self.has_labels = known is not None and len(known) > 0 and not np.isscalar(known[0])
        require(
            not self.has_labels or all(np.isin(own, (0, 1)).all() for own in known),  # type: ignore[union-attr]
            f"The {self.name} has several targets whose classes are not 0 and 1. Mend a model for each.",
        )
        known = None if self.has_labels else known
        self.classes: list[Any] | None = None if known is None else np.asarray(known).tolist() or None
        require(not self.classes or len(self.classes) > 1, f"The {self.name} knows one class only.")

    def count_targets(self, rows: Any) -> int:
        """From a few rows. Some models of several labels call those their classes."""
        rows = rows[TEXT].fillna("").tolist() if self.takes_texts else rows
        with blaming(self.name):
            said = np.asarray(getattr(self.model, "inplace_predict", self.model.predict)(rows))
        count = 1 if self.is_booster and self.classes else said.size // len(said)
        if count > 1:
            self.has_labels, self.classes = self.has_labels or bool(self.classes), None
        return count

    def _label_logits(self, rows: Any, said: np.ndarray) -> np.ndarray:
        found = self.model.predict_proba(rows) if hasattr(self.model, "predict_proba") else said
        ones = (
            np.stack([own[:, -1] for own in found], 1)
            if isinstance(found, list)
            else np.asarray(found, float)
        )
        return np.stack([np.diff(_logs(np.stack([1 - own, own], 1)))[:, 0] for own in ones.T], 1)

    @property
    def columns(self) -> list[Any] | None:
        """Those that it was fitted to, if it says."""
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else list(names)

    def __call__(self, rows: Any) -> tuple[Tensor, Tensor]:
        rows = rows[TEXT].fillna("").tolist() if self.takes_texts else rows
        with blaming(self.name):
            if self.classes and _predicts_the_likeliest(self.model):
                chances = self.model.predict_proba(rows)
                second, first = np.sort(chances)[:, -2:].T
                if (first - second > 1e-6).all():  # it may break a tie in its own way
                    return torch.from_numpy(_logs(chances)), torch.from_numpy(chances.argmax(1))
            said = np.asarray(getattr(self.model, "inplace_predict", self.model.predict)(rows))
            if self.classes and self.is_booster:
                logits = _logs(said if said.ndim > 1 else np.stack([1 - said, said], 1))
                return torch.from_numpy(logits), torch.from_numpy(logits.argmax(1))
            if said.size > len(said):
                outputs = self._label_logits(rows, said) if self.has_labels else said.astype(float)
                return torch.from_numpy(outputs), torch.from_numpy(said.astype(float))
            if not self.classes:
                quantities = torch.from_numpy(said.astype(float).reshape(-1, 1))
                return quantities, quantities[:, 0]
            places = pd.Index(self.classes).get_indexer(pd.Index(said.ravel()))
            if (places < 0).any():  # CatBoost spells Booleans out
                places = pd.Index(map(str, self.classes)).get_indexer(pd.Index(said.ravel().astype(str)))
            require((places >= 0).all(), f"The {self.name} predicts a class that is not among its classes_.")
            return torch.from_numpy(self._logits(rows, places)), torch.from_numpy(places)

    def _logits(self, rows: Any, places: np.ndarray) -> np.ndarray:
        """One with no probabilities has margins, or at least a vote."""
        assert self.classes
        if hasattr(self.model, "predict_proba"):
            return _logs(np.asarray(self.model.predict_proba(rows)))
        if hasattr(self.model, "decision_function"):
            margins = np.asarray(self.model.decision_function(rows), float)
            margins = np.stack([-margins, margins], 1) if margins.ndim == 1 else margins
            if (
                margins.shape[1] == len(self.classes)
                and getattr(self.model, "decision_function_shape", "") != "ovo"
            ):
                return margins
        return _logs(np.eye(len(self.classes))[places])


def _logs(probabilities: np.ndarray) -> np.ndarray:
    """A tree's 0 says only that a class is rare there, so it counts as one in a thousand."""
    floor = np.where(probabilities == 0, 1e-3 / probabilities.shape[1], SMALLEST_PROBABILITY)
    return np.log(np.maximum(probabilities.astype(float), floor))
