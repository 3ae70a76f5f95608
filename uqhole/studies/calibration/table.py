"""Tests a user's Gaussian predictions against a perfectly calibrated model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.data.tables.table import Table, is_table
from uqhole.data.tables.totals import without_totals
from uqhole.errors import require
from uqhole.metrics.calibration import LEVELS, calibration_curve, curve_error, expected_error
from uqhole.storage.files import write_csv, write_json

SIMULATIONS = 99_999
SIGNIFICANCE = 0.05


def perfect_errors(examples: int) -> Tensor:
    """Simulate a perfect model's calibration errors. Its counts between the levels are multinomial."""
    shares = np.diff(LEVELS.numpy(), prepend=0, append=1)
    counts = np.random.default_rng(0).multinomial(examples, shares, SIMULATIONS)
    return curve_error(torch.from_numpy(counts.cumsum(1)[:, :-1] / examples))


def _finding(error: float, floor: float, p_value: float, examples: int) -> str:
    verdict = (
        "That is more than sampling noise"
        if p_value < SIGNIFICANCE
        else "Sampling noise can explain that, which does not prove the model calibrated"
    )
    return (
        f"The calibration error is {error:.3g} on {examples:,} examples, where a perfect model's is "
        f"{floor:.3g} on average. {verdict} (p = {p_value:.2g}). The test holds for independent "
        "held-out examples, not for points that a search chose or for cross-validated ones."
    )


@dataclass(frozen=True)
class Assessment:
    """Holds the test's figures, and its ``curve`` with a perfect model's pointwise 95% band."""

    metrics: dict[str, Any]
    curve: pd.DataFrame

    @classmethod
    def of(cls, y: np.ndarray, mean: np.ndarray, std: np.ndarray) -> "Assessment":
        examples = len(y)
        curve = calibration_curve(torch.special.ndtr(torch.tensor(y - mean) / torch.tensor(std)))
        error, floor = float(curve_error(curve)), float(expected_error(examples))
        as_large = int((perfect_errors(examples) >= error * (1 - 1e-9)).sum())  # ties count
        p_value = (as_large + 1) / (SIMULATIONS + 1)
        from scipy.stats import binom  # slow to import

        low, high = np.divide(binom.interval(0.95, examples, LEVELS.numpy()), examples)
        metrics = {
            "examples": examples,
            "calibration_error": error,
            "expected_error": floor,
            "p_value": p_value,
            "finding": _finding(error, floor, p_value, examples),
        }
        columns = {"level": LEVELS.numpy(), "observed": curve.numpy(), "low": low, "high": high}
        return cls(metrics, pd.DataFrame(columns))

    @classmethod
    def read(cls, path: Path) -> "Assessment":
        require(path.is_file(), f"There is no file {path}. Check the path.")
        require(is_table(path), f"{path} is not a table. Save it as CSV, TSV or Parquet.")
        table, columns = without_totals(Table(path)), {}
        marks = table.marks(name for name in ("y", "mean", "std") if name in table.columns)
        for name, role in (("y", "the target"), ("mean", "the prediction"), ("std", "its deviation")):
            columns[name] = table.numbers(table.find(name, role), marks.get(name, "."))
            table.refuse(
                name, np.isnan(columns[name]), "the value is missing. Fill it in, or remove the row."
            )
        table.refuse("std", columns["std"] <= 0, "{} is not above 0. Give a standard deviation.")
        return cls.of(**columns)

    def write(self, folder: Path) -> None:
        write_csv(folder / "curve.csv", self.curve)
        write_json(folder / "metrics.json", self.metrics)
