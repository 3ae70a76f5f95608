"""Makes two candidates of a user's estimator or training code: as it is, and mended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from torch import Tensor

from uqhole.adapters import network_adapter
from uqhole.adapters.libraries import adapter_for
from uqhole.config.naming import is_estimator, is_named, to_plain
from uqhole.config.settings import Settings, flatten
from uqhole.core.inputs import joined
from uqhole.errors import UserError, require
from uqhole.methods.base.predictor import Predictor
from uqhole.methods.estimator import Estimator, unfitted
from uqhole.methods.mended_estimator import MendedEstimator
from uqhole.storage.estimators import dump_estimators, names_in
from uqhole.studies.check.candidates import BoostingCandidate, Candidate, OfOneSize
from uqhole.studies.check.summary import DataSummary

YOURS, MENDED = "yours", "yours, mended"
SEEDS = 5  # the members of an ensemble of what a function trains
TrainingCode = Callable[[Any, Any, int], Any]


class TrainedBy(BaseEstimator):
    """A function ``train(x, y, seed)`` behind scikit-learn's interface.

    A network's outputs are the sorted classes.
    """

    keeps_trend = True  # the model that is handed over is mended, which adds no level to its predictions

    def __init__(
        self, train: TrainingCode, classifies: bool, varies_by_seed: bool, random_state: int | None = None
    ) -> None:
        self.train, self.classifies = train, classifies
        self.varies_by_seed, self.random_state = varies_by_seed, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.classifies else "regressor"
        return tags

    def fit(self, x: Any, y: np.ndarray) -> Self:
        self.model_ = self.train(x, y, self.random_state or 0)
        require(self.model_ is not None, "`train` returned nothing. It must return the trained model.")
        task: Any = "classification" if self.classifies else "regression"
        if network := network_adapter(self.model_, "inputs"):
            self.network_, (self.classes_, indices) = network, np.unique(y, return_inverse=True)
            network.fit(x, indices if self.classifies else y, task, None)
        else:
            self.library_ = adapter_for(self.model_, task)
            if self.classifies:
                self.classes_ = np.asarray(self.library_.classes)
        return self

    def _outputs(self, x: Any) -> tuple[Tensor, ...]:
        """Return the trained model's logits or quantities, and its own prediction."""
        if hasattr(self, "library_"):
            return self.library_(x)
        return joined([(chunk.x.outputs, chunk.x.prediction) for chunk in self.network_.read(x)[1]])

    def predict(self, x: Any) -> np.ndarray:
        prediction = self._outputs(x)[1].numpy()
        return self.classes_[prediction] if self.classifies else prediction

    def predict_proba(self, x: Any) -> np.ndarray:
        return self._outputs(x)[0].softmax(1).numpy()


@dataclass
class NamedCandidate(OfOneSize):
    """An estimator that a config can hold."""

    estimator: Any
    mended: bool

    def settings(self, size: Any, examples: int) -> Settings:
        model = {"model": "MendedEstimator" if self.mended else "Estimator"}
        return model | flatten({"model.estimator": self.estimator}) | (self.data.fixed or {})

    def seconds(self, size: Any, examples: int) -> float:
        """Forecast its time as boosting's, since nothing says how long it takes."""
        return BoostingCandidate("", "", self.data).seconds(size, examples) * (1 if self.mended else 3)


class LiveCandidate(NamedCandidate):
    """A model that only this process has. Its settings describe the data alone."""

    def settings(self, size: Any, examples: int) -> Settings:
        return {"model": "GaussianProcess"} | (self.data.fixed or {})

    @property
    def is_storable(self) -> bool:  # type: ignore[override]
        return self.mended

    def live_method(self) -> Predictor:
        members = SEEDS if self.estimator.varies_by_seed else 10
        return MendedEstimator(self.estimator) if self.mended else Estimator(self.estimator, members)


def _can_be_stored(estimator: Any) -> bool:
    try:
        is_callers = any(name.startswith("__main__.") for name in names_in(dump_estimators(estimator)))
        return not is_callers and is_named(to_plain(estimator, exact=True))
    except UserError:
        return False


def supplied_candidates(data: DataSummary, estimator: Any, train: TrainingCode | None) -> list[Candidate]:
    if estimator is None and train is None:
        return []
    require(
        data.targets == 1 or not train, "With several targets, `check` takes an `estimator`, and no `train`."
    )
    require(estimator is None or train is None, "Give `estimator` or `train`, and not both.")
    require(
        train is None or callable(train),
        "`train` must be a function train(x, y, seed) that returns a trained model.",
    )
    require(
        train or (is_estimator(estimator) and not isinstance(estimator, type)),
        f"`estimator` must be a scikit-learn-style model, not a {type(estimator).__name__}. For a network, "
        "give `train`.",
    )
    kind = NamedCandidate
    if train or not _can_be_stored(estimator := unfitted(estimator)):
        fit = train or (lambda x, y, seed, template=estimator: unfitted(template).fit(x, y))  # type: ignore[misc]
        kind, estimator = LiveCandidate, TrainedBy(fit, bool(data.shares), varies_by_seed=bool(train))
    return [
        kind(YOURS, "your model", data, estimator, False),
        kind(MENDED, "your model, mended", data, estimator, True),
    ]
