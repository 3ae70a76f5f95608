"""A quantity at each pixel, such as a depth."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.core.grids import resized
from uqhole.likelihoods.dense import Dense, labelled
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.metrics.uncertainty import NORMAL_95, Scores

LEAST_NOISE = 0.25  # the share of the squared error that is put down to noise, however large the rest
REACHES = torch.logspace(-2, 2, 401)  # in standard deviations


class Fields(Dense, Gaussian):
    """Takes each pixel's first output for the mean of a standardised quantity. NaN marks one with no label.

    An image's quality is R²: 1 less its mean squared error over the variance of the training pixels.
    The calibration's ``noise`` multiplies the noise level, and an interval has its ``reach`` in standard
    deviations on either side.
    """

    element, no_label, measure = Gaussian, math.nan, "r2"

    spread: float

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        likelihood = super().of(description, networks, noise)
        likelihood.spread = description.spread or description.target_scale[1]
        return likelihood

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, Any]:
        return Gaussian.describe(labels[labels.isfinite()], classes)

    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return super().element_nll(outputs.mT.flatten(1, 2), targets.flatten(1)).view(targets.shape)

    def element_maps(self, samples: Tensor, variance: Tensor | None, size: Sequence[int]) -> Scores:
        """Give the scores of ``regression_scores``. A single sample's ``variance`` is the epistemic one."""
        (means, stds), (centre, unit) = self.moments(samples.flatten(2).mT), self.scale
        epistemic = (means - means[0]).var(0, correction=0) if variance is None else variance
        found = (
            centre + unit * means.mean(0).double(),
            unit**2 * epistemic,
            (unit * self.calibration.get("noise", 1.0)) ** 2 * stds.square().mean(0),
        )
        mean, epistemic, aleatoric = (resized(v.float().reshape(samples.shape[2:]), size) for v in found)
        reach = self.calibration.get("reach", NORMAL_95) * (total := epistemic + aleatoric).sqrt()
        return {
            "prediction": mean,
            "lower": mean - reach,
            "upper": mean + reach,
            "epistemic": epistemic,
            "aleatoric": aleatoric,
            "total": total,
        }

    def _sums(self, maps: Scores) -> Scores:
        return {"prediction": maps["prediction"].mean()}

    def _judged(self, maps: Scores, targets: Tensor) -> Scores:
        labels, total = self.labels(targets).to(maps["total"]), maps["total"]
        squares = (labels - maps["prediction"]).square()
        places = torch.bucketize((squares / total).sqrt(), REACHES.to(total.device))
        return {
            "label": labels.mean(),
            "error": squares.mean() / self.spread**2,
            "nll": (squares / total + (2 * math.pi * total).log()).mean() / 2,
            "within": ((maps["lower"] <= labels) & (labels <= maps["upper"])).float().mean(),
            "reaches": places.bincount(minlength=len(REACHES) + 1)[:-1].cumsum(0) / len(labels),
            "counts": total.new_tensor(len(labels)),
        }

    def _plain(self, scores: Scores) -> Tensor:
        return 1 - scores["total"] / self.spread**2

    def _stretched(self, plain: Tensor, stretch: Tensor) -> Tensor:
        return 1 - stretch * (1 - plain)

    def calibrate_rows(self, scores: Scores) -> Scores:
        """Give the noise what the epistemic variance leaves of the squared error, and fit the intervals."""
        if "error" not in scores or self.is_given or not len((known := labelled(scores))["error"]):
            return super().calibrate_rows(scores)
        squared = known["error"].mean() * self.spread**2
        noise = max(squared - known["epistemic"].mean(), LEAST_NOISE * squared)
        growth = max(float(noise / known["aleatoric"].mean()), 1e-12)
        self.calibration = self.calibration | {
            "noise": self.calibration.get("noise", 1.0) * math.sqrt(growth)
        }
        changed = {"aleatoric": growth * scores["aleatoric"]}
        changed["total"] = changed["aleatoric"] + scores["epistemic"]
        reach = REACHES[:-1][: int((known["reaches"].mean(0) < 0.95).sum()) + 1][-1]
        self.calibration["reach"] = float(reach * (scores["total"] / changed["total"]).mean().sqrt())
        return changed | super().calibrate_rows(scores | changed)

    def _summary(self, scores: Scores) -> dict[str, Tensor]:
        weights = scores["counts"] / scores["counts"].sum()
        return {
            "rmse": self.spread * (weights @ scores["error"]).sqrt(),
            "nll": weights @ scores["nll"],
            "coverage": weights @ scores["within"],
        }

    def _panel(self, samples: Tensor, variance: Tensor | None) -> Tensor:
        """Give every element's mean. Two samples carry a variance, as an unbiased estimate of it."""
        means = samples[:, :, 0]
        if variance is None:
            return means
        return torch.cat([means - (variance / 2).sqrt(), means + (variance / 2).sqrt()])

    @staticmethod
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        """Keep an axis for the elements, as several quantities do."""
        return Gaussian.promise(torch.stack([exported, torch.ones_like(exported)], -1))
