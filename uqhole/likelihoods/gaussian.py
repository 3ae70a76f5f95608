"""The likelihood of a quantity."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.likelihoods.base import TaskLikelihood
from uqhole.likelihoods.tolerance import amounts_and_shares
from uqhole.metrics.noise import (
    FLAT,
    held_out_narrowing,
    held_out_noise,
    held_out_shape,
    held_out_tails,
    noise_shape,
)
from uqhole.metrics.promise import FLOOR
from uqhole.metrics.summaries import summarise_regression
from uqhole.metrics.uncertainty import NORMAL_95, Scores, in_float64, regression_scores


class Gaussian(TaskLikelihood):
    """Takes the first output for the mean of a standardised target. Scores are in the user's units.

    With ``levels`` = 0 the second output sets each input's noise. Otherwise each of that many
    networks learns one noise level, held apart so that no optimiser couples them.

    That noise σ serves training. Once it is calibrated, scores use m·√((a·σ)² + b²), with ``noise`` = (a, b),
    where m is the row's ``noise_shape``. A level that ``is_given`` by the user stays.
    """

    has_noise = True

    # A level is log σ over this, so that it gets there in the few steps that a small set gives.
    PACE = 4.0
    SMALLEST_STD = 1e-3

    def __init__(self, scale: Any, levels: int, nonnegative: Any = False) -> None:
        super().__init__()
        self.scale, self.nonnegative, self.is_given = scale, nonnegative, False
        self.levels = nn.ParameterList(torch.zeros(np.shape(scale[1])) for _ in range(levels))

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        return cls(description.target_scale, 0 if noise == "per_input" else networks, description.nonnegative)

    @staticmethod
    def outputs(description: DataDescription, noise: str) -> int:
        return description.outputs + (noise == "per_input")

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, Any]:
        std, mean = torch.std_mean(labels.double(), 0, correction=0)
        return mean.numel(), (mean.tolist(), std.where(std > 0, 1).tolist())

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        labels = labels if labels.is_floating_point() else labels.float()
        mean, std = labels.new_tensor(description.target_scale)
        return (labels - mean) / std

    def labels(self, targets: Tensor) -> Tensor:
        targets = in_float64(targets)
        mean, std = targets.new_tensor(self.scale)
        return mean + std * targets

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the standardised target's mean and noise, each [samples, batch, *elements]."""
        outputs = self.split(outputs.float() if outputs.dtype.itemsize < 4 else outputs)
        means = outputs[..., 0]
        if not len(self.levels):
            return means, nn.functional.softplus(outputs[..., 1]) + self.SMALLEST_STD
        levels = self.levels if isinstance(self.levels, Tensor) else torch.stack(list(self.levels))
        stds = (self.PACE * levels).exp() + self.SMALLEST_STD
        # A network that gives several samples gives them one after another.
        networks = torch.arange(means.shape[0], device=stds.device) * len(stds) // means.shape[0]
        return means, stds[networks, None].expand_as(means)

    @classmethod
    def noise_output(cls, std: Tensor) -> Tensor:
        """Return the second output for which ``moments`` gives this noise, by the inverse of softplus."""
        std = (std - cls.SMALLEST_STD).clamp(min=1e-12)
        return std + (1 - (-std).exp()).clamp(min=1e-12).log()

    def stack_levels(self) -> None:
        """Hold the levels as one tensor, which is quicker for an optimiser that treats each number alone."""
        if levels := list(self.levels):
            del self.levels
            self.levels = nn.Parameter(torch.stack(levels).detach())  # type: ignore[assignment]

    def set_noise(self, std: Tensor) -> None:
        """Set one noise for all the levels, or one for each."""
        values = (std - self.SMALLEST_STD).clamp(min=1e-12).log() / self.PACE
        values = values.expand(len(self.levels), *np.shape(self.scale[1]))
        for level, value in zip(self.levels, values, strict=True):
            level.data.copy_(value)

    def calibrate(self, exported: Tensor | None, labels: Tensor | None = None) -> None:
        self.calibration = {}
        if exported is not None and labels is not None and not self.is_given:
            self.calibration = self._held_out_calibration(exported, labels)

    def _held_out_calibration(self, exported: Tensor, labels: Tensor) -> dict[str, Any]:
        return noise_calibration(exported, labels, self.scale[1], self.nonnegative, per_input=not self.levels)

    def distributions(self, samples: Tensor, noise: Tensor | None = None) -> Tensor:
        """Return each sample's mean and noise, in the user's units."""
        means, stds = map(in_float64, self.moments(samples))
        means, unit = self.labels(means), stds.new_tensor(self.scale[1])
        stds = uncalibrated = stds if noise is None else stds * noise.to(stds)
        if calibrated := self.calibration.get("noise"):
            factor, floor = stds.new_tensor(calibrated).unbind(-1)
            stds = ((factor * stds).square() + floor.square()).sqrt()
        if shape := self.calibration.get("shape"):
            stds = stds * noise_shape(means / unit, uncalibrated, stds.new_tensor(shape))
        # Each stays contiguous, which makes the sums over the samples quicker.
        return torch.stack([means, unit * stds]).movedim(0, -1)

    def bounded(self, scores: Scores) -> Scores:
        if not np.any(self.nonnegative):
            return scores
        least = scores["total"].new_tensor(np.where(self.nonnegative, 0, -math.inf).tolist())
        prefix = "" if "lower" in scores else "each_"
        lower, upper = (scores[prefix + name].maximum(least) for name in ("lower", "upper"))
        scores = scores | {f"{prefix}lower": lower, f"{prefix}upper": upper}
        if "label" in scores:
            is_possible = scores["label"] >= least
            scores[f"{prefix}within"] = scores[f"{prefix}within"] & is_possible
            if "covered" in scores:  # an interval that lay wholly below 0 now holds 0
                scores["covered"] = (scores["covered"] & is_possible) | (scores["label"] == lower)
        return scores | ({"conformal_size": upper - lower} if "conformal_size" in scores else {})

    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        means, stds = self.moments(outputs)
        return 0.5 * ((targets - means) / stds).square() + stds.log() + 0.5 * math.log(2 * math.pi)

    @staticmethod
    def score(distributions: Tensor, labels: Tensor | None, calibration: dict[str, Any]) -> Scores:
        means, stds = distributions.unbind(-1)
        return regression_scores(
            means, stds, labels, calibration.get("narrowing", 1.0), calibration.get("tails")
        )

    @staticmethod
    def temper(distributions: Tensor, temperature: float) -> Tensor:
        """Stretch the predictive distribution about its mean."""
        means, stds = distributions.unbind(-1)
        return torch.stack([means.mean(0).lerp(means, temperature), temperature * stds]).movedim(0, -1)

    @staticmethod
    def nonconformity(scores: Scores) -> Tensor:
        """Measure |label − mean| / standard deviation."""
        return scores["error"] / scores["total"].sqrt()

    @staticmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """Return an interval from ``lower`` to ``upper``."""
        centre, reach = scores["prediction"], limit * scores["total"].sqrt()
        found = {"lower": centre - reach, "upper": centre + reach, "conformal_size": 2 * reach}
        return found | ({"covered": Gaussian.nonconformity(scores) <= limit} if "error" in scores else {})

    @staticmethod
    def risk(scores: Scores, tolerance: Any) -> Tensor:
        """Add up both tails. A prediction μ is within a share t of the values μ / (1 + t) to μ / (1 − t)."""
        amount, share = amounts_and_shares(tolerance, scores["total"])
        reach, unit = amount + share * scores["prediction"].abs(), (2 * scores["total"]).sqrt()
        return (torch.erfc(reach / (1 + share) / unit) + torch.erfc(reach / (1 - share) / unit)) / 2

    summarise = staticmethod(summarise_regression)

    @staticmethod
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        means, stds = exported.unbind(-1)
        epistemic = (means - means[0]).var(0, correction=0)
        total = (stds.square().mean(0) + epistemic).mean(0)
        return means.mean(0)[..., None], epistemic, FLOOR * float(total.min())


def noise_calibration(
    distributions: Tensor, labels: Tensor, unit: float, nonnegative: bool, per_input: bool
) -> dict[str, Any]:
    """Fit one quantity's noise and its intervals to the held-out examples that have a label."""
    if not (known := labels.isfinite()).any():
        return {"noise": (1.0, 0.0), "shape": FLAT, "narrowing": 1.0, "tails": (NORMAL_95, NORMAL_95)}
    (means, stds), labels = (distributions[:, known] / unit).unbind(-1), labels[known] / unit
    shape = held_out_shape(means, stds, labels, nonnegative, per_input)
    factors = noise_shape(means, stds, means.new_tensor(shape))
    factor, floor = held_out_noise(means, stds if per_input else None, labels, factors)
    scores = regression_scores(means, factors * ((factor * stds).square() + floor**2).sqrt(), labels)
    narrowing = held_out_narrowing(scores["error"], scores["total"])
    tails = held_out_tails((labels - scores["prediction"]) / scores["total"].sqrt(), narrowing)
    return {"noise": (factor, floor), "shape": shape, "narrowing": narrowing, "tails": tails}
