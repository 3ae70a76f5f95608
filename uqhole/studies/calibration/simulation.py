"""Simulates Figures 3 and 4 of Foldager et al. (2023), and checks their three propositions.

The truth is N(0, 1), and a model is N(μ, σ²).
"""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from uqhole.core.seeds import seeded
from uqhole.metrics.calibration import LEVELS, calibration_curve, curve_error, expected_error
from uqhole.storage.files import write_json

MODELS = [(0, 1), (0, 2), (0, 0.1), (0.5, 1), (-1.5, 1), (0.5, 1.5)]
SIZES = [10, 20, 50, 100]
MANY_SIZES = [5, 10, 20, 50, 100, 200, 500, 1000]
REPEATS = 100
CHECK_REPEATS = 10_000
STANDARD_ERRORS = 5  # that a check allows, as it takes the worst of hundreds of values


def curves(mean: float, std: float, size: int, repeats: int) -> Tensor:
    """Draw calibration curves [repeats, levels], each from ``size`` fresh examples."""
    return calibration_curve(ndtr((torch.randn(repeats, size, dtype=torch.float64) - mean) / std))


def coverage(mean: float, std: float) -> Tensor:
    """Return q(p), the calibration curve with endless examples."""
    return ndtr(mean + std * ndtri(LEVELS))


def _small_samples() -> list[dict[str, Any]]:
    def spread(found: Tensor, size: int) -> dict[str, Any]:
        return {"size": size, "mean": found.mean(0).tolist(), "std": found.std(0).tolist()}

    return [
        {"mean": mean, "std": std, "curves": [spread(curves(mean, std, n, REPEATS), n) for n in SIZES]}
        for mean, std in MODELS
    ]


def _decay() -> dict[str, Any]:
    """Find the largest standard deviation, over the levels and 100 random models, at each size."""
    models = list(zip(torch.randn(100).tolist(), (1 + torch.randn(100)).exp().tolist(), strict=True))
    largest = [max(float(curves(*model, n, REPEATS).std(0).max()) for model in models) for n in MANY_SIZES]
    return {"sizes": MANY_SIZES, "largest_std": largest, "bound": [0.5 / math.sqrt(n) for n in MANY_SIZES]}


def _proposition(claim: str, checks: dict[str, tuple[list[Tensor], float]]) -> dict[str, Any]:
    """Judge a claim by checks: differences that should be 0, with their deviation in one repeat."""
    found: list[dict[str, Any]] = [
        {
            "difference": name,
            "largest": float(torch.stack(differences).abs().max()),
            "allowed": STANDARD_ERRORS * deviation / math.sqrt(CHECK_REPEATS),
        }
        for name, (differences, deviation) in checks.items()
    ]
    return {"claim": claim, "holds": all(c["largest"] <= c["allowed"] for c in found), "checks": found}


def propositions() -> list[dict[str, Any]]:
    drawn = {(model, n): curves(*model, n, CHECK_REPEATS) for model in MODELS for n in SIZES}
    variances = {(model, n): n * found.var(0) for (model, n), found in drawn.items()}
    excess = {key: v - coverage(*key[0]) * (1 - coverage(*key[0])) for key, v in variances.items()}
    perfect, of_variance = MODELS[0], math.sqrt(2) / 4
    biases = [math.sqrt(n) * (drawn[perfect, n].mean(0) - LEVELS) for n in SIZES]
    errors = [curve_error(drawn[perfect, n]).mean() / expected_error(n) - 1 for n in SIZES]
    return [
        _proposition(
            "for any model, C(p) has variance q(1 − q)/N, which is at most 1/(4N).",
            {
                "N · variance − q(1 − q)": (list(excess.values()), of_variance),
                "N · variance above ¼": ([(v - 0.25).clamp(min=0) for v in variances.values()], of_variance),
            },
        ),
        _proposition(
            "for a perfect model, C(p) is unbiased, with variance p(1 − p)/N.",
            {
                "√N · (mean − p)": (biases, 0.5),
                "N · variance − p(1 − p)": ([excess[perfect, n] for n in SIZES], of_variance),
            },
        ),
        _proposition(
            f"a perfect model's expected calibration error is {float(expected_error(1)):.5f}/N.",
            {"mean error / expected − 1": (errors, 1.0)},
        ),
    ]


def write_simulation(folder: Path) -> list[dict[str, Any]]:
    with seeded("calibration"):
        checked = propositions()
        figures = {"levels": LEVELS.tolist(), "models": _small_samples(), "decay": _decay()}
    write_json(folder / "simulation.json", {"propositions": checked, **figures})
    return checked
