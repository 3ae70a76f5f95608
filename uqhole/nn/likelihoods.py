"""Likelihoods turn a method's samples into a loss and into uncertainty."""

import math
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from uqhole.metrics.noise import held_out_narrowing, held_out_noise
from uqhole.metrics.summaries import summarise_classification, summarise_regression
from uqhole.metrics.uncertainty import Scores, classification_scores, in_float64, regression_scores


class Likelihood(Protocol):
    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each network's mean negative log-likelihood: [networks, batch, outputs] → [networks].

        ``targets`` is [batch], or [networks, batch].
        """

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        """Each example's prediction and uncertainties, from [samples, batch, outputs]."""

    def labels(self, targets: Tensor) -> Tensor:
        """A batch's targets in the user's units."""

    def summarise(self, scores: Scores) -> dict[str, Tensor]:
        """The metrics of a labelled set."""

    def export(self, samples: Tensor) -> Tensor:
        """The samples as ``samples.npz`` holds them."""

    def calibrate(self, samples: Tensor | None, labels: Tensor | None = None) -> None:
        """To held-out examples, from their ``export`` of samples and their ``labels``. None undoes that."""

    calibration: dict[str, Any]
    """Plain values that act in ``scores`` and not in ``nll``, and so leave training alone."""


class Categorical:
    """The outputs are logits, and the targets are class indices.

    Any ``class_weights`` in its calibration move the prediction, and leave the probabilities as they are.
    """

    def __init__(self) -> None:
        self.calibration: dict[str, Any] = {}

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        each = nn.functional.cross_entropy(outputs.mT, targets.expand(outputs.shape[:2]), reduction="none")
        return each.mean(1)

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        return classification_scores(samples, targets, self.calibration.get("class_weights"))

    def calibrate(self, samples: Tensor | None, labels: Tensor | None = None) -> None:
        """Probabilities stay as they are, unless a run asks for a temperature."""

    def labels(self, targets: Tensor) -> Tensor:
        return targets

    def summarise(self, scores: Scores) -> dict[str, Tensor]:
        return summarise_classification(scores)

    def export(self, samples: Tensor) -> Tensor:
        return samples.to(torch.promote_types(samples.dtype, torch.float32))


class Gaussian(nn.Module):
    """The first output is the mean of a standardised target. Scores are in the user's units.

    With ``levels`` = 0 the second output sets each input's noise. Otherwise each of that many
    networks learns one noise level, held apart so that no optimiser couples them.

    That noise σ serves training. Once it is calibrated, scores use √((a·σ)² + b²), with ``noise`` = (a, b),
    and the intervals' ``narrowing``. A level that ``is_given`` by the user stays.
    """

    # A level is log σ over this, so that it gets there in the few steps that a small set gives.
    PACE = 4.0
    SMALLEST_STD = 1e-3

    def __init__(self, scale: tuple[float, float], levels: int) -> None:
        super().__init__()
        self.scale, self.is_given = scale, False
        self.calibration: dict[str, Any] = {}
        self.levels = nn.ParameterList(torch.zeros(()) for _ in range(levels))

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised target's mean and noise, each [samples, batch]."""
        outputs = outputs.float() if outputs.dtype.itemsize < 4 else outputs
        means = outputs[..., 0]
        if not self.levels:
            return means, nn.functional.softplus(outputs[..., 1]) + self.SMALLEST_STD
        stds = (self.PACE * torch.stack(list(self.levels))).exp() + self.SMALLEST_STD
        # A network that gives several samples gives them one after another.
        owners = torch.arange(means.shape[0], device=stds.device) * len(stds) // means.shape[0]
        return means, stds[owners, None].expand_as(means)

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

    def summarise(self, scores: Scores) -> dict[str, Tensor]:
        return summarise_regression(scores)

    def export(self, samples: Tensor) -> Tensor:
        return torch.stack(self._in_units(samples), dim=-1)
