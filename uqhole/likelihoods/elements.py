"""Outputs with many elements, such as targets or pixels, and a mask of those that count."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from uqhole.likelihoods.base import TaskLikelihood
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.metrics.uncertainty import Scores

EACH = "each_"
_UNPREFIXED = ("prediction", "label", "covered", "conformal_size")


class Elements(TaskLikelihood):
    """Scores each element as its ``element`` likelihood does, and reduces them to one row an example.

    An element's scores are named ``each_...``, as [examples, elements], and a row's are their mean.
    A ``mask`` [examples, elements] is False where there is no element, as in padding. A target that is NaN,
    or a negative class, marks an element with no label. Neither kind counts in a loss or a metric.
    """

    element: ClassVar[type[TaskLikelihood]]
    no_label: ClassVar[float]
    has_classes = False

    @classmethod
    def is_labelled(cls, labels: Tensor) -> Tensor:
        return labels.isfinite() if cls.has_noise else labels >= 0

    def nll(self, outputs: Tensor, targets: Tensor, mask: Tensor | None = None) -> Tensor:
        """Sum each example's elements, and average over the batch."""
        counts = self.is_labelled(targets) if mask is None else self.is_labelled(targets) & mask
        return self.element_nll(outputs, targets.where(counts, 0)).where(counts, 0).sum(-1).mean(1)

    def scores(
        self,
        samples: Tensor,
        targets: Tensor | None,
        mask: Tensor | None = None,
        *,
        noise: Tensor | None = None,
    ) -> Scores:
        labels = None if targets is None else self.labels(targets)
        stds = self.scale[1] if self.scale else 1.0
        return self.score(self.distributions(samples, noise), labels, self.calibration, mask, stds)

    @classmethod
    def score(
        cls,
        distributions: Tensor,
        labels: Tensor | None,
        calibration: dict[str, Any],
        mask: Tensor | None = None,
        stds: list[float] | float = 1.0,
    ) -> Scores:
        """Score the elements, and average them in units of their ``stds``."""
        filled = None if labels is None else labels.where(cls.is_labelled(labels), 0)
        each = cls.element.score(distributions, filled, calibration)
        units = each["total"].new_tensor(stds)
        mask = torch.ones_like(each["total"], dtype=torch.bool) if mask is None else mask.to(units.device)
        rows = {name: masked_mean(each[name] / units.square(), mask) for name in UNCERTAINTIES}
        if labels is not None:
            counts = rows["label_mask"] = mask & cls.is_labelled(labels).to(mask.device)
            each["label"] = each["label"].where(counts, cls.no_label)
            errors = each["error"] / units if "error" in each else (~each["correct"]).double()
            rows |= {"nll": masked_mean(each["nll"], counts), "error": masked_mean(errors, counts)}
        return _prefixed(each) | rows | {"mask": mask}

    def export(self, samples: Tensor, noise: Tensor | None = None) -> Tensor:
        """Give every element's first parameter, and then every element's second."""
        return self.distributions(samples, noise).mT.flatten(-2)

    @staticmethod
    def unpack(exported: Tensor) -> Tensor:
        return exported.unflatten(-1, (2, -1)).mT

    @classmethod
    def with_prediction(cls, scores: Scores, prediction: Tensor) -> Scores:
        scores = scores | _prefixed(cls.element.with_prediction(of_elements(scores), prediction))
        if "each_correct" in scores:
            scores["error"] = masked_mean((~scores["each_correct"]).double(), scores["label_mask"])
        return scores

    @classmethod
    def nonconformity(cls, scores: Scores) -> Tensor:
        """Measure each element's, which is NaN where it does not count."""
        return cls.element.nonconformity(of_elements(scores)).where(scores["label_mask"], math.nan)

    @classmethod
    def conformal(cls, scores: Scores, limit: Tensor) -> Scores:
        return _prefixed(cls.element.conformal(of_elements(scores), limit))

    @classmethod
    def risk(cls, scores: Scores, tolerance: Any) -> Tensor:
        """Return the chance that any of a row's elements is wrong."""
        return 1 - (1 - cls.element.risk(of_elements(scores), tolerance)).where(scores["mask"], 1).prod(1)

    @classmethod
    def is_wrong(cls, scores: Scores, tolerance: Any) -> Tensor:
        return (cls.element.is_wrong(of_elements(scores), tolerance) & scores["label_mask"]).any(1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average each row's elements within the mask. A row with none gets 0."""
    return values.where(mask, 0).sum(1) / mask.sum(1).clamp(min=1)


def of_elements(scores: Scores) -> Scores:
    """Return the elements' scores, under the names that one element's have."""
    return {name.replace(EACH, ""): v for name, v in scores.items() if EACH in name or name in _UNPREFIXED}


def _prefixed(each: Scores) -> Scores:
    return {name if name in _UNPREFIXED else EACH + name: values for name, values in each.items()}
