"""The one reader of an estimator's outputs, whichever library it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax
from torch import Tensor

from uqhole.adapters.base import SMALLEST_PROBABILITY, blaming
from uqhole.core.description import Task
from uqhole.errors import require

NO_VOTE = 1e-3  # the probability that the classes share where none has a vote


class LibraryAdapter(ABC):
    """Calls a fitted model as its user would. With ``has_labels``, it has several targets of 0 or 1."""

    classes: list[Any] | None = None
    has_labels = False
    predicts_likeliest = False
    """Whether ``predict`` is known to repeat the work of ``probabilities``. A tuned threshold's does not."""
    takes_new_categories = True
    counts_votes = False
    """Whether a probability of 0 says only that a class is rare there, as a tree's does."""
    gives_margins = gives_variance = has_threshold = False

    def __init__(self, model: Any, task: Task | None) -> None:
        self.model, self.name = model, type(model).__name__

    @abstractmethod
    def predict(self, rows: Any) -> np.ndarray:
        """Return the model's own classes or quantities, as [rows] or [rows, targets]."""

    @abstractmethod
    def probabilities(self, rows: Any) -> np.ndarray:
        """Return each class's probability as [rows, classes], or each label's as [rows, labels]."""

    def feature_names(self) -> Any:
        """Return the names of the columns that the model was fitted to, if it records them."""
        return getattr(self.model, "feature_names_in_", ())

    def columns(self, titles: list[Any]) -> list[Any]:
        """Return those of a frame's titles that the model was fitted to, in its order, or [] if unknown."""
        by_name = {str(title).replace(" ", "_"): title for title in titles}  # as LightGBM spells them
        by_name |= {str(title): title for title in titles}
        names = [str(name) for name in self.feature_names()]
        return [by_name[name] for name in names] if set(names) <= set(by_name) else []

    def logits(self, rows: Any) -> np.ndarray:
        """Return the classes' log probabilities, or the labels' log odds."""
        return self.logits_of(torch.from_numpy(self.probabilities(rows).astype(float))).numpy()

    def logits_of(self, probabilities: Tensor) -> Tensor:
        if self.has_labels:
            return self._logs(probabilities, 2) - self._logs(1 - probabilities, 2)
        return self._logs(probabilities, probabilities.shape[1])

    def _logs(self, probabilities: Tensor, classes: int) -> Tensor:
        least = probabilities.clamp(min=SMALLEST_PROBABILITY)
        return (least.where(probabilities != 0, NO_VOTE / classes) if self.counts_votes else least).log()

    def prediction(self, rows: Any) -> Tensor:
        """Return what ``predict`` does, with each class as its place in ``classes``."""
        said = self.predict(rows)
        if not self.classes:
            return torch.from_numpy(said.astype(float).reshape(len(said), -1)).squeeze(1)
        places = pd.Index(self.classes).get_indexer(pd.Index(said.ravel()))
        require((places >= 0).all(), f"The {self.name} predicts a class that is not among its classes_.")
        return torch.from_numpy(places)

    def outputs(self, rows: Any) -> Tensor:
        """Return the logits or the quantities, as [rows, outputs]."""
        classifies = self.classes or self.has_labels
        found = torch.from_numpy(self.logits(rows)) if classifies else self.prediction(rows)
        return found.reshape(len(found), -1)

    def __call__(self, rows: Any) -> tuple[Tensor, ...]:
        """Return the ``outputs``, the ``prediction`` and any variance of its noise, in the fewest calls."""
        outputs = self.outputs(rows)
        if not (self.classes or self.has_labels):
            return outputs, outputs.squeeze(1)
        if self.classes and self.predicts_likeliest:
            first, second = outputs.topk(2).values.T
            if (first - second > 1e-5).all():  # it may break a tie in its own way
                return outputs, outputs.argmax(1)
        return outputs, self.prediction(rows)

    def count_targets(self, rows: Any) -> int:
        """Count the targets on a few rows. A model that calls its labels classes is corrected."""
        count = self.predict(rows)[:1].size
        if count > 1 and self.classes:
            self.has_labels, self.classes = True, None
        return count

    def call(self, method: Callable[..., Any], rows: Any, **options: Any) -> Any:
        """Call one of the model's methods on a copy of the rows, since a step may write to its input."""
        with blaming(self.name):
            return method(deepcopy(rows), **options)


def of_classes(probabilities: np.ndarray) -> np.ndarray:
    """Give the probabilities [rows] of the second of two classes a column for the first."""
    return np.stack([1 - probabilities, probabilities], 1) if probabilities.ndim == 1 else probabilities


def of_margins(margins: np.ndarray, are_labels: bool = False) -> np.ndarray:
    """Turn a booster's raw scores into probabilities."""
    margins = margins.astype(float)
    return of_classes(expit(margins)) if are_labels or margins.ndim == 1 else softmax(margins, 1)
