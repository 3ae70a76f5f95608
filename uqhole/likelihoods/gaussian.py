"""Regression."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.likelihoods.base import Likelihood, numpy_columns
from uqhole.metrics.noise import held_out_narrowing, held_out_noise
from uqhole.metrics.promise import FLOOR
from uqhole.metrics.summaries import UNCERTAINTIES, summarise_regression
from uqhole.metrics.uncertainty import Scores, in_float64, regression_scores


class Gaussian(nn.Module, Likelihood):
    """The first output is the mean of a standardised target. Scores are in the user's units.

    With ``levels`` = 0 the second output sets each input's noise. Otherwise each of that many
    networks learns one noise level, held apart so that no optimiser couples them.

    That noise σ serves training. Once it is calibrated, scores use √((a·σ)² + b²), with ``noise`` = (a, b),
    and the intervals' ``narrowing``. A level that ``is_given`` by the user stays.
    """

    task = "regression"
    prior = (1.0, 1.0)  # the target is standardised, and a network's kinks must fall among the data
    has_noise = True

    # A level is log σ over this, so that it gets there in the few steps that a small set gives.
    PACE = 4.0
    SMALLEST_STD = 1e-3

    def __init__(self, scale: tuple[float, float], levels: int) -> None:
        super().__init__()
        self.scale, self.is_given = scale, False
        self.calibration = {}
        self.levels = nn.ParameterList(torch.zeros(()) for _ in range(levels))

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        assert description.target_scale
        return cls(description.target_scale, 0 if noise == "per_input" else networks)

    @staticmethod
    def outputs(description: DataDescription, noise: str) -> int:
        return 1 + (noise == "per_input")

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, tuple[float, float]]:
        return 1, (labels.double().mean().item(), labels.double().std(correction=0).item() or 1.0)

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        mean, std = description.target_scale or (0, 1)
        return (labels - mean) / std

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised target's mean and noise, each [samples, batch]."""
        outputs = outputs.float() if outputs.dtype.itemsize < 4 else outputs
        means = outputs[..., 0]
        if not len(self.levels):
            return means, nn.functional.softplus(outputs[..., 1]) + self.SMALLEST_STD
        levels = self.levels if isinstance(self.levels, Tensor) else torch.stack(list(self.levels))
        stds = (self.PACE * levels).exp() + self.SMALLEST_STD
        # A network that gives several samples gives them one after another.
        owners = torch.arange(means.shape[0], device=stds.device) * len(stds) // means.shape[0]
        return means, stds[owners, None].expand_as(means)

    def stack_levels(self) -> None:
        """As one tensor, for which an optimiser's step is quicker. It must treat each number alone."""
        if levels := list(self.levels):
            del self.levels
            self.levels = nn.Parameter(torch.stack(levels).detach())  # type: ignore[assignment]

    def set_noise(self, std: Tensor) -> None:
        """One for all the levels, or one each."""
        for level, own in zip(self.levels, std.expand(len(self.levels)), strict=True):
            level.data.copy_((own - self.SMALLEST_STD).clamp(min=1e-12).log() / self.PACE)

    def calibrate(self, samples: Tensor | None, labels: Tensor | None = None) -> None:
        self.calibration = {}
        if samples is None or labels is None or self.is_given:
            return
        (means, stds), labels = (samples / self.scale[1]).unbind(-1), labels / self.scale[1]
        factor, floor = held_out_noise(means, None if self.levels else stds, labels)
        scores = regression_scores(means, ((factor * stds).square() + floor**2).sqrt(), labels)
        self.calibration = {
            "noise": (factor, floor),
            "narrowing": held_out_narrowing(scores["error"], scores["total"]),
        }

    def _in_units(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        means, stds = map(in_float64, self.moments(samples))
        if noise := self.calibration.get("noise"):
            stds = ((noise[0] * stds).square() + noise[1] ** 2).sqrt()
        return self.scale[0] + self.scale[1] * means, self.scale[1] * stds

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        means, stds = self.moments(outputs)
        return (0.5 * ((targets - means) / stds).square() + stds.log()).mean(1) + 0.5 * math.log(2 * math.pi)

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        labels = None if targets is None else self.labels(targets)
        return regression_scores(*self._in_units(samples), labels, self.calibration.get("narrowing", 1.0))

    def labels(self, targets: Tensor) -> Tensor:
        return self.scale[0] + self.scale[1] * in_float64(targets)

    def guess_nll(self, targets: Tensor, description: DataDescription) -> float:
        return 0.5 * float(targets.square().mean()) + math.log(self.scale[1] * math.sqrt(2 * math.pi))

    def export(self, samples: Tensor) -> Tensor:
        return torch.stack(self._in_units(samples), dim=-1)

    @staticmethod
    def centre(samples: Tensor) -> Tensor:
        return samples.mean(0)

    @staticmethod
    def with_prediction(scores: Scores, prediction: Tensor) -> Scores:
        """The samples are centred on it, so this only undoes their rounding."""
        return scores | {"prediction": in_float64(prediction)}

    @staticmethod
    def risk(scores: Scores, tolerance: float | None) -> Tensor:
        return torch.special.erfc((tolerance or 0) / (2 * scores["total"]).sqrt())

    @staticmethod
    def is_wrong(scores: Scores, tolerance: float | None) -> Tensor:
        return scores["error"] > (tolerance or 0)

    summarise = staticmethod(summarise_regression)

    @staticmethod
    def columns(scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:
        prediction = scores["prediction"].numpy()
        others = numpy_columns(scores, *UNCERTAINTIES, "lower", "upper", "conformal_size", "scaled_total")
        return {"prediction": prediction, "confidence": np.full(len(prediction), np.nan)} | others

    @staticmethod
    def promise(samples: Tensor) -> tuple[Tensor, Tensor, float]:
        means, stds = samples.unbind(-1)
        epistemic = (means - means[0]).var(0, correction=0)
        return means.mean(0)[:, None], epistemic, FLOOR * float((stds.square().mean(0) + epistemic).mean())

    @staticmethod
    def tempered(
        samples: Tensor, temperature: float, labels: Tensor | None, prediction: Tensor | None
    ) -> Scores:
        """It stretches the predictive distribution about its mean."""
        means, stds = samples.unbind(-1)
        return regression_scores(means.mean(0).lerp(means, temperature), temperature * stds, labels)

    @staticmethod
    def nonconformity(scores: Scores) -> Tensor:
        """|label − mean| / standard deviation."""
        return scores["error"] / scores["total"].sqrt()

    @staticmethod
    def conformal(scores: Scores, limit: Tensor) -> Scores:
        """An interval from ``lower`` to ``upper``."""
        centre, reach = scores["prediction"], limit * scores["total"].sqrt()
        found = {"lower": centre - reach, "upper": centre + reach, "conformal_size": 2 * reach}
        return found | ({"covered": Gaussian.nonconformity(scores) <= limit} if "error" in scores else {})
