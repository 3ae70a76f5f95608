"""What a task must define, and all that follows from it."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.core.sampled import Sampled
from uqhole.likelihoods.own import Likelihood
from uqhole.likelihoods.tolerance import amounts_and_shares
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.metrics.uncertainty import Scores, at_class, baseline_scores

ClassWeight: TypeAlias = Literal["balanced"] | list[float] | None


class TaskLikelihood(Likelihood):
    """Turns samples into a loss, and into predictions with their uncertainty, for one kind of target.

    An output has one element here, and ``Elements`` extends a likelihood to many. ``targets`` are a batch's,
    and ``labels`` are in the user's units. ``exported`` samples are those of ``samples.npz``.
    """

    has_classes: ClassVar[bool] = False
    """Whether the target is one class of several."""
    has_noise: ClassVar[bool] = False
    """Whether its scores need a noise level, which held-out rows set."""
    scale: Any = None

    def __init__(self) -> None:
        super().__init__()
        self.calibration: dict[str, Any] = {}  # plain values, which act in `scores` and not in training

    @staticmethod
    @abstractmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, Any]:
        """Return the ``outputs`` and the ``target_scale`` of a user's training labels."""

    @abstractmethod
    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood of each element, as [networks, batch, *elements]."""

    @staticmethod
    @abstractmethod
    def score(distributions: Tensor, labels: Tensor | None, calibration: dict[str, Any]) -> Scores:
        """Give each element a prediction and its uncertainties, and judge those by any labels."""

    @staticmethod
    @abstractmethod
    def temper(distributions: Tensor, temperature: float) -> Tensor:
        """Widen the predictive distribution by a temperature."""

    @staticmethod
    @abstractmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """Return the answers within the limit, their ``conformal_size``, and whether they ``covered``."""

    @staticmethod
    @abstractmethod
    def risk(scores: Scores, tolerance: Any) -> Tensor:
        """Return the chance that each prediction is wrong, or off by more than the ``tolerance``."""

    @staticmethod
    @abstractmethod
    def summarise(scores: Scores) -> dict[str, Tensor]:
        """Compute the metrics of a labelled set."""

    @staticmethod
    @abstractmethod
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        """Return the ``mean``, ``epistemic`` and ``floor`` of ``metrics.promise.Means``."""

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        return cls()

    @staticmethod
    def outputs(description: DataDescription, noise: str) -> int:
        """Return the length of a sample's last axis."""
        return description.outputs

    @staticmethod
    def check_labels(labels: Tensor, description: DataDescription) -> None:
        """Refuse labels that the model cannot predict."""

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        return labels.long()

    def labels(self, targets: Tensor) -> Tensor:
        return targets.long()

    @staticmethod
    def split(outputs: Tensor) -> Tensor:
        """Arrange outputs [..., outputs] by element, as [..., *elements, each element's outputs]."""
        return outputs

    def distributions(self, samples: Tensor, noise: Tensor | None = None) -> Tensor:
        """Return the parameters [samples, batch, *elements, parameters] of each sample's distribution.

        Any ``noise`` [batch, *elements] multiplies the noise level.
        """
        return self.split(samples).to(torch.promote_types(samples.dtype, torch.float32))

    def export(self, samples: Tensor, noise: Tensor | None = None) -> Tensor:
        """Return the ``distributions`` with three axes."""
        return self.distributions(samples, noise)

    @staticmethod
    def unpack(exported: Tensor) -> Tensor:
        """Turn exported samples back into ``distributions``."""
        return exported

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return each network's mean negative log-likelihood: [networks, batch, outputs] → [networks].

        ``targets`` are [batch], or [networks, batch].
        """
        return self.element_nll(outputs, targets).mean(1)

    def predictive(self, samples: Tensor) -> Tensor:
        return samples

    def guess_nll(self, targets: Tensor, description: DataDescription) -> float:
        """Return the NLL of a guess that ignores the inputs."""
        untrained = self.of(description, 1, "constant").requires_grad_(False)
        zeros = torch.zeros(1, len(targets), description.outputs)
        return float(untrained.scores(zeros, targets)["nll"].mean())

    def scores(self, samples: Tensor, targets: Tensor | None, *, noise: Tensor | None = None) -> Scores:
        """Give each example a prediction and its uncertainties, from [samples, batch, outputs]."""
        labels = None if targets is None else self.labels(targets)
        return self.score(self.distributions(samples, noise), labels, self.calibration)

    def rows(self, sampled: Sampled, targets: Any) -> Scores:
        """Give the ``scores`` of all that a sampler drew, with the prediction of any model beneath."""
        scores = self.scores(sampled.samples, targets, noise=sampled.noise)
        if sampled.epistemic is not None:
            epistemic = (sampled.epistemic.to(scores["total"]) / math.log(sampled.samples.shape[-1])).clamp(
                min=0
            )
            scores |= {"epistemic": epistemic, "aleatoric": (scores["total"] - epistemic).clamp(min=0)}
        if sampled.centre is not None:
            scores |= baseline_scores(sampled.centre)
            scores["risk"] = 1 - at_class(sampled.centre.softmax(-1), scores["prediction"])
        return scores if sampled.prediction is None else self.with_prediction(scores, sampled.prediction)

    def exported(self, sampled: Sampled) -> Tensor:
        return self.export(sampled.samples, sampled.noise)

    @staticmethod
    def with_prediction(scores: Scores, prediction: Tensor) -> Scores:
        """Return the scores of a model that predicts this, whatever its samples would."""
        return scores | {"prediction": prediction.to(scores["prediction"])}

    @classmethod
    def tempered(
        cls, exported: Tensor, temperature: float, labels: Tensor | None, prediction: Tensor | None
    ) -> Scores:
        """Return the scores at a temperature, which changes no ``prediction``."""
        scores = cls.score(cls.temper(cls.unpack(exported), temperature), labels, {})
        return scores if prediction is None else cls.with_prediction(scores, prediction)

    @classmethod
    def sets_temperature(cls, exported: Tensor, labels: Tensor) -> bool:
        """Say whether the likeliest temperature is above 0, as it is unless every class is right."""
        return not (cls.has_classes and cls.score(exported, labels, {})["correct"].all())

    @staticmethod
    def nonconformity(scores: Scores) -> Tensor:
        """Measure how badly each label fits its ``tempered`` prediction."""
        return scores["nll"]

    @staticmethod
    def is_wrong(scores: Scores, tolerance: Any) -> Tensor:
        """Say whether each prediction is the wrong class, or off by more than the ``tolerance``."""
        if "correct" in scores:
            return ~scores["correct"]
        amount, share = amounts_and_shares(tolerance, scores["error"])
        return scores["error"] > amount + share * scores["label"].abs()

    @staticmethod
    def columns(scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:
        """Return the columns of ``scores.csv``, from ``prediction`` on."""
        names = "prediction", *UNCERTAINTIES, "lower", "upper", "conformal_size", "scaled_total"
        return numpy_columns(scores, *names)

    def bounded(self, scores: Scores) -> Scores:
        """Cut from finished intervals what the target cannot be."""
        return scores

    def set_noise(self, std: Tensor) -> None:
        """Set the noise level of the standardised targets, if it ``has_noise``."""

    def calibrate(self, exported: Tensor | None, labels: Tensor | None = None) -> None:
        """Fit the ``calibration`` to held-out examples. None undoes that."""


def numpy_columns(scores: Scores, *names: str) -> dict[str, np.ndarray]:
    return {name: scores[name].numpy() for name in names if name in scores}
