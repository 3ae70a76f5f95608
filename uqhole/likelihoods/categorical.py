"""Classification."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.likelihoods.base import ClassWeight, Likelihood, numpy_columns
from uqhole.metrics.promise import FLOOR
from uqhole.metrics.summaries import UNCERTAINTIES, summarise_classification
from uqhole.metrics.uncertainty import (
    Scores,
    classification_scores,
    in_float64,
    log_mean_of,
    mutual_information,
)

POWER = 0.25
"""The order of the mean in ``centre``. The plain mean of probabilities is flattened by their own spread,
which a posterior's replaces; and in their geometric mean, one sample's 0 rules a class out."""
ROUNDING = 1e-12
SUM_TOLERANCE = 0.02  # probabilities may come in half precision, or with two decimals


class Categorical(Likelihood):
    """The outputs are logits, and the targets are class indices.

    Labels may also be class probabilities [examples, classes]. ``nll`` takes those as they are, and all else
    takes each row's likeliest class.

    Any ``class_weights`` in its calibration move the prediction, and leave the probabilities as they are.
    """

    task = "classification"
    prior = (5.0, 0.1)  # logits need room to be sure
    has_classes = True

    def __init__(self) -> None:
        self.calibration = {}

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        return cls()

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, None]:
        classes = classes or (labels.shape[1] if labels.dim() > 1 else int(labels.max()) + 1)
        _check_labels(labels, classes)
        require(classes > 1, "The training data has one class only. If there are others, give `classes`.")
        return classes, None

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        return labels.float().argmax(1) if labels.dim() > 1 else labels.long()

    @staticmethod
    def check_labels(labels: Tensor, description: DataDescription) -> None:
        _check_labels(labels, description.outputs)

    def labels(self, targets: Tensor) -> Tensor:
        return targets

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        spread = (
            targets.expand_as(outputs).mT
            if targets.is_floating_point()
            else targets.expand(outputs.shape[:2])
        )
        return nn.functional.cross_entropy(outputs.mT, spread, reduction="none").mean(1)

    def guess_nll(self, targets: Tensor, description: DataDescription) -> float:
        return math.log(description.outputs)

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        return classification_scores(samples, targets, self.calibration.get("class_weights"))

    def export(self, samples: Tensor) -> Tensor:
        return samples.to(torch.promote_types(samples.dtype, torch.float32))

    @staticmethod
    def centre(samples: Tensor) -> Tensor:
        return log_mean_of(POWER * samples.log_softmax(-1)) / POWER

    @staticmethod
    def check_class_weight(chosen: ClassWeight, description: DataDescription) -> None:
        classes = description.outputs
        is_list = isinstance(chosen, list | tuple) and len(chosen) == classes
        require(
            chosen in (None, "balanced") or (is_list and all(0 < weight < math.inf for weight in chosen)),
            f"model.class_weight must be 'balanced', or a positive number for each of the {classes} classes "
            f"in their sorted order, not {chosen!r}.",
        )

    def weigh_classes(self, chosen: ClassWeight, targets: Callable[[], Tensor], classes: int) -> None:
        """``balanced`` gives a class with n of the N examples N / (classes · n)."""
        if chosen == "balanced":
            counts = targets().cpu().bincount(minlength=classes)
            chosen = (counts.sum() / (classes * counts.clamp(min=1))).tolist()
        self.calibration = {"class_weights": list(map(float, chosen))} if chosen else {}

    @staticmethod
    def risk(scores: Scores, tolerance: float | None) -> Tensor:
        return scores["risk"]

    @staticmethod
    def is_wrong(scores: Scores, tolerance: float | None) -> Tensor:
        return ~scores["correct"]

    summarise = staticmethod(summarise_classification)

    @staticmethod
    def columns(scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:
        names = np.asarray(classes)
        columns: dict[str, Any] = {"prediction": names[scores["prediction"].numpy()]}
        columns |= numpy_columns(scores, "confidence", *UNCERTAINTIES, "scaled_confidence", "conformal_size")
        if "conformal_set" in scores:
            sets = (names[inside].tolist() for inside in scores["conformal_set"].numpy())
            columns["conformal_set"] = [json.dumps(inside, ensure_ascii=False) for inside in sets]
        for prefix in ("", "scaled_"):
            if (probabilities := scores.get(f"{prefix}probabilities")) is not None:
                each = zip(classes or (), probabilities.float().numpy().T, strict=True)
                columns |= {f"{prefix}p_{name}": column for name, column in each}
        return columns

    @staticmethod
    def promise(samples: Tensor) -> tuple[Tensor, Tensor, float]:
        return (
            log_mean_of(samples.log_softmax(-1).clamp(min=-1e30)).float(),
            mutual_information(samples),
            FLOOR,
        )

    @staticmethod
    def tempered(
        samples: Tensor, temperature: float, labels: Tensor | None, prediction: Tensor | None
    ) -> Scores:
        """It divides the log of the mean prediction. Class weights may have moved the ``prediction``."""
        log_mean = in_float64(samples).log_softmax(-1).logsumexp(0) - math.log(len(samples))
        scores = classification_scores(log_mean[None] / temperature, labels)
        return scores if prediction is None else Categorical.with_prediction(scores, prediction)

    @staticmethod
    def with_prediction(scores: Scores, prediction: Tensor) -> Scores:
        prediction = prediction.to(scores["probabilities"].device)
        found = {
            "prediction": prediction,
            "confidence": scores["probabilities"].gather(-1, prediction[:, None])[:, 0],
        }
        found["risk"] = scores["risk"].where(prediction == scores["prediction"], 1 - found["confidence"])
        return scores | found | ({"correct": prediction == scores["label"]} if "label" in scores else {})

    @staticmethod
    def sets_temperature(samples: Tensor, labels: Tensor) -> bool:
        return not classification_scores(samples, labels)["correct"].all()

    @staticmethod
    def nonconformity(scores: Scores) -> Tensor:
        """−log p(label)."""
        return scores["nll"]

    @staticmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """A mask ``conformal_set`` [examples, classes], which always holds the prediction."""
        inside = scores["probabilities"] >= (1 - ROUNDING) * (-limit).exp()
        inside.scatter_(-1, scores["prediction"][:, None], True)
        found = {"conformal_set": inside, "conformal_size": inside.sum(-1).double()}
        return found | (
            {"covered": inside.gather(-1, scores["label"][:, None])[:, 0]} if "label" in scores else {}
        )


def are_probabilities(labels: Tensor) -> bool:
    """Say whether each row is a distribution over classes, as one-hot, smoothed and mixup labels are."""
    return labels.dim() == 2 and bool(
        (labels >= 0).all() and ((labels.sum(1) - 1).abs() <= SUM_TOLERANCE).all()
    )


def _check_labels(labels: Tensor, classes: int) -> None:
    if labels.dim() > 1:
        require(
            labels.shape[1] == classes and are_probabilities(labels),
            f"Labels of the shape {list(labels.shape)} are not probabilities of {classes} classes. "
            f"Give class indices, or rows of {classes} numbers that sum to 1.",
        )
        return
    wrong = labels[(labels < 0) | (labels >= classes) | (labels != labels.long())]
    require(
        not len(wrong),
        f"A label is {wrong[:1].tolist()}, but classes are numbered from 0 to {classes - 1}. Renumber them, "
        "give the method their number as `classes`, or give it task='regression'.",
    )
