"""Rates the points that a search could try next. Everything minimises."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import require, suggestion
from uqhole.studies.bo.entries import as_entry, is_number
from uqhole.studies.bo.predictive import Predictive

OPTIONS: dict[str, dict[str, float]] = {"ei": {"xi": 0.0}, "ucb": {"beta": 1.0}, "thompson": {}}


def log_expected_improvement(mean: Tensor, std: Tensor, best: float, xi: float = 0.0) -> Tensor:
    """Return log EI, for EI = σ h(z), h(z) = z Φ(z) + φ(z) and z = (best − μ − ξ) / σ; −∞ at σ = 0.

    Far below 0, h underflows and its terms cancel, so it is taken in the forms of Ament et al. (2023).
    """
    z = (best - mean - xi) / std
    log_density = -0.5 * z.square() - 0.5 * math.log(2 * math.pi)
    near = (z * torch.special.ndtr(z) + log_density.exp()).log()
    far = log_density + (z * math.sqrt(math.pi / 2) * torch.special.erfcx(-z / math.sqrt(2))).log1p()
    limit = log_density - 2 * z.abs().log()
    log_h = torch.where(z > -1, near, torch.where(z > -1e4, far, limit))
    return torch.where(std > 0, std.log() + log_h, -math.inf)


@dataclass(frozen=True)
class Acquisition:
    name: str
    options: dict[str, float]

    @classmethod
    def of(cls, entry: Any) -> "Acquisition":
        """Read a name, or a mapping such as ``{name: ei, xi: 0.1}``."""
        options = as_entry(entry, "An acquisition")
        name = str(options.pop("name", "")).lower()
        require(
            name in OPTIONS,
            f"There is no acquisition {name!r}.{suggestion(name, OPTIONS)} Choose from {', '.join(OPTIONS)}.",
        )
        for option, value in options.items():
            require(
                option in OPTIONS[name],
                f"{name} has no option {option!r}. It takes {', '.join(OPTIONS[name]) or 'none'}.",
            )
            require(is_number(value) and value >= 0, f"{name}'s {option} must be 0 or more, not {value!r}.")
        return cls(name, OPTIONS[name] | {option: float(value) for option, value in options.items()})

    @property
    def label(self) -> str:
        changed = [f"{k}={v:g}" for k, v in self.options.items() if v != OPTIONS[self.name][k]]
        return " ".join([self.name, *changed])

    def worth(self, predictive: Predictive, best: float, draw: Callable[[], Tensor]) -> Tensor:
        """Rate each point, higher being better. ``draw`` gives one sampled function at the points."""
        if self.name == "ei":
            return log_expected_improvement(predictive.mean, predictive.latent_std, best, self.options["xi"])
        if self.name == "ucb":
            return math.sqrt(self.options["beta"]) * predictive.latent_std - predictive.mean
        return -draw()
