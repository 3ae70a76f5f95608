"""Defines the Gaussian prediction that is both scored and acquired from."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from uqhole.metrics.calibration import calibration_curve

SMALLEST_STD = 1e-6


@dataclass(frozen=True)
class Predictive:
    """Independent Gaussians at some points.

    Attributes:
        mean: [points].
        latent_std: [points], of the objective itself. Acquisition uses it.
        noise_std: [points] or one number, of an observation around the objective.
    """

    mean: Tensor
    latent_std: Tensor
    noise_std: Tensor | float = 0.0

    @property
    def std(self) -> Tensor:
        """An observation's standard deviation. It is never quite 0, so that scores stay finite."""
        return (self.latent_std.square() + self.noise_std**2).sqrt().clamp(min=SMALLEST_STD)

    def residuals(self, y: Tensor) -> Tensor:
        return (y - self.mean) / self.std

    def curve(self, y: Tensor) -> Tensor:
        return calibration_curve(torch.special.ndtr(self.residuals(y)))

    def sharpness(self) -> float:
        """Return minus the mean entropy, which is the mean of −½ ln(2πeσ²)."""
        return -float(self.std.log().mean()) - 0.5 * math.log(2 * math.pi * math.e)

    def elpd(self, y: Tensor) -> float:
        """Return the mean log density of the targets."""
        return self.sharpness() + 0.5 - 0.5 * float(self.residuals(y).square().mean())


@dataclass(frozen=True)
class Adjustment:
    """Turns N(μ, σ²) into N(μ + shift · σ, (scale · σ)²)."""

    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def recalibrating(cls, residuals: Tensor) -> "Adjustment":
        """Fit the adjustment to held-out standardised residuals.

        The isotonic map of Kuleshov et al. (2018) gives a prediction the residuals' own distribution,
        so the Gaussian with the same two moments takes their mean and standard deviation.
        """
        return cls(float(residuals.mean()), float(residuals.std(correction=0)))

    def apply(self, predictive: Predictive) -> Predictive:
        return Predictive(
            predictive.mean + self.shift * predictive.std,
            self.scale * predictive.latent_std,
            self.scale * predictive.noise_std,
        )
