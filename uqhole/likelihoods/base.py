"""What every task must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.metrics.uncertainty import Scores

ClassWeight: TypeAlias = Literal["balanced"] | list[float] | None


class Likelihood(ABC):
    """Turns a method's samples into a loss, and into predictions with their uncertainty.

    ``targets`` are a batch's, and ``labels`` are in the user's units. The static methods take samples in the
    form that ``export`` gives, which is that of ``samples.npz``.
    """

    task: ClassVar[str]
    prior: ClassVar[tuple[float, float]]
    """For a prior over networks: an output's standard deviation, and the variance of the first biases."""
    has_classes: ClassVar[bool] = False
    has_noise: ClassVar[bool] = False
    """Whether its scores need a noise level, which held-out rows set."""

    scale: Any = None
    calibration: dict[str, Any]
    """Plain values that act in ``scores`` and not in ``nll``, and so leave training alone."""

    @classmethod
    @abstractmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self: ...

    @staticmethod
    def outputs(description: DataDescription, noise: str) -> int:
        """The last axis of a sample."""
        return description.outputs

    @staticmethod
    @abstractmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, Any]:
        """The ``outputs`` and the ``target_scale`` of a user's own training labels."""

    @staticmethod
    @abstractmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor: ...

    @staticmethod
    def check_labels(labels: Tensor, description: DataDescription) -> None:
        """Refuse those that the model cannot predict."""

    @abstractmethod
    def labels(self, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each network's mean negative log-likelihood: [networks, batch, outputs] → [networks].

        ``targets`` is [batch], or [networks, batch].
        """

    @abstractmethod
    def guess_nll(self, targets: Tensor, description: DataDescription) -> float:
        """The NLL of a guess that ignores the inputs."""

    @abstractmethod
    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        """Each example's prediction and uncertainties, from [samples, batch, outputs]."""

    @abstractmethod
    def export(self, samples: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def centre(samples: Tensor) -> Tensor:
        """The one output [batch, outputs] that stands for a method's samples."""

    @staticmethod
    @abstractmethod
    def with_prediction(scores: Scores, prediction: Tensor) -> Scores:
        """The scores of a model that says this, whatever its samples would."""

    @staticmethod
    @abstractmethod
    def risk(scores: Scores, tolerance: float | None) -> Tensor:
        """That each prediction is wrong, or off by more than the ``tolerance``."""

    @staticmethod
    @abstractmethod
    def is_wrong(scores: Scores, tolerance: float | None) -> Tensor: ...

    def set_noise(self, std: Tensor) -> None:
        """Of the standardised targets, if it ``has_noise``."""

    def calibrate(self, samples: Tensor | None, labels: Tensor | None = None) -> None:
        """To held-out examples, from their ``export`` of samples and their ``labels``. None undoes that."""

    @staticmethod
    def check_class_weight(chosen: ClassWeight, description: DataDescription) -> None:
        require(chosen is None, f"model.class_weight is for classes, not {description.task}. Remove it.")

    def weigh_classes(self, chosen: ClassWeight, targets: Callable[[], Tensor], classes: int) -> None:
        """Have the weights move the predictions. ``targets`` gives the training set's, on demand."""

    @staticmethod
    @abstractmethod
    def summarise(scores: Scores) -> dict[str, Tensor]:
        """The metrics of a labelled set."""

    @staticmethod
    @abstractmethod
    def columns(scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:
        """Those of ``scores.csv``, from ``prediction`` on."""

    @staticmethod
    @abstractmethod
    def promise(samples: Tensor) -> tuple[Tensor, Tensor, float]:
        """The ``mean``, ``epistemic`` and ``floor`` of ``metrics.promise.Means``."""

    @staticmethod
    @abstractmethod
    def tempered(
        samples: Tensor, temperature: float, labels: Tensor | None, prediction: Tensor | None
    ) -> Scores:
        """The scores at a temperature, which changes no ``prediction``."""

    @staticmethod
    def sets_temperature(samples: Tensor, labels: Tensor) -> bool:
        """Whether these examples have a likeliest temperature above 0."""
        return True

    @staticmethod
    @abstractmethod
    def nonconformity(scores: Scores) -> Tensor:
        """How badly each label fits its ``tempered`` prediction."""

    @staticmethod
    @abstractmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """The answers within the limit, their ``conformal_size``, and whether they ``covered`` any label."""


def numpy_columns(scores: Scores, *names: str) -> dict[str, np.ndarray]:
    return {name: scores[name].numpy() for name in names if name in scores}
