"""The likelihood of a class."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.likelihoods.base import ClassWeight, TaskLikelihood, numpy_columns
from uqhole.metrics.flags import ROUNDING
from uqhole.metrics.promise import FLOOR
from uqhole.metrics.summaries import UNCERTAINTIES, summarise_classification
from uqhole.metrics.uncertainty import (
    Scores,
    at_class,
    classification_scores,
    in_float64,
    log_mean_of,
    mutual_information,
)

SUM_TOLERANCE = 0.02  # probabilities may come in half precision, or with two decimals


class Categorical(TaskLikelihood):
    """Takes the outputs for logits, and the targets for class indices.

    Labels may also be class probabilities [examples, classes]. ``nll`` takes those as they are, and all else
    takes each row's likeliest class.

    Any ``class_weights`` in its calibration move the prediction, and leave the probabilities as they are.
    """

    has_classes = True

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

    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logits = self.split(outputs)
        if targets.is_floating_point():
            targets = targets.expand_as(logits).mT
        else:
            targets = targets.expand(logits.shape[:-1])
        return nn.functional.cross_entropy(logits.movedim(-1, 1), targets, reduction="none")

    @staticmethod
    def score(distributions: Tensor, labels: Tensor | None, calibration: dict[str, Any]) -> Scores:
        return classification_scores(distributions, labels, calibration.get("class_weights"))

    @staticmethod
    def risk(scores: Scores, tolerance: Any) -> Tensor:
        return scores["risk"]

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
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        log_mean = log_mean_of(exported.log_softmax(-1).clamp(min=-1e30))
        return log_mean.float(), mutual_information(exported), FLOOR

    @staticmethod
    def temper(distributions: Tensor, temperature: float) -> Tensor:
        """Divide the logarithm of the mean prediction, which leaves one sample."""
        log_sum = in_float64(distributions).log_softmax(-1).logsumexp(0, keepdim=True)
        return (log_sum - math.log(len(distributions))) / temperature

    @staticmethod
    def with_prediction(scores: Scores, prediction: Tensor) -> Scores:
        prediction = prediction.to(scores["prediction"])
        confidence = at_class(scores["probabilities"], prediction)
        risk = scores["risk"].where(prediction == scores["prediction"], 1 - confidence)
        found = {"prediction": prediction, "confidence": confidence, "risk": risk}
        return scores | found | ({"correct": prediction == scores["label"]} if "label" in scores else {})

    @staticmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """Return a mask ``conformal_set`` [..., classes], which always holds the prediction."""
        least = (1 - ROUNDING) * (-limit).exp()
        # One element has a limit for all classes or for each. Several have one each.
        inside = scores["probabilities"] >= (least[..., None] if scores["total"].dim() > 1 else least)
        inside.scatter_(-1, scores["prediction"][..., None], True)
        found = {"conformal_set": inside, "conformal_size": inside.sum(-1).double()}
        if "label" in scores:
            found["covered"] = at_class(inside, scores["label"].clamp(min=0))
        return found


def check_class_weight(chosen: ClassWeight, description: DataDescription) -> None:
    """Refuse a ``class_weight`` that does not fit the data."""
    is_one = not (description.targets or description.elements)
    require(chosen is None or is_one, "model.class_weight is for one target. Remove it.")
    require(
        chosen is None or description.task == "classification",
        f"model.class_weight is for classes, not {description.task}. Remove it.",
    )
    classes = description.outputs
    is_list = isinstance(chosen, list | tuple) and len(chosen) == classes
    require(
        chosen in (None, "balanced") or (is_list and all(0 < weight < math.inf for weight in chosen)),
        f"model.class_weight must be 'balanced', or a positive number for each of the {classes} classes "
        f"in their sorted order, not {chosen!r}.",
    )


def class_weights(chosen: ClassWeight, targets: Callable[[], Tensor], classes: int) -> dict[str, Any]:
    """Return the weights as a calibration. ``balanced`` gives n of the N examples N / (classes · n)."""
    if chosen == "balanced":
        counts = targets().cpu().bincount(minlength=classes)
        chosen = (counts.sum() / (classes * counts.clamp(min=1))).tolist()
    return {"class_weights": list(map(float, chosen))} if chosen else {}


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
