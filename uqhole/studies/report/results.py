"""Defines what the public functions return. A notebook shows each result as its report."""

import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqhole.metrics.verdicts.findings import headline, shown_verdict
from uqhole.storage.runs import CHECKPOINT, SCORES
from uqhole.storage.scores import read_scores
from uqhole.studies.report.page import as_fragment
from uqhole.studies.report.run import run_page

if TYPE_CHECKING:
    from uqhole.model.model import Model

_HEADLINES = ("test/accuracy", "test/r2", "test/nll", "test/epistemic", "calibration_error", "p_value")


class _Shown:
    folder: Path

    def _summary(self) -> list[str]:
        metrics = getattr(self, "metrics", {})
        return [f"{key} {metrics[key]:.4g}" for key in _HEADLINES if metrics.get(key) is not None]

    def _page(self) -> str:
        return (self.folder / "report.html").read_text(encoding="utf-8")

    def __repr__(self) -> str:
        return "\n  ".join([f"{type(self).__name__} in {self.folder}", *self._summary()])

    def _repr_html_(self) -> str | None:
        return as_fragment(self._page()) if self.folder.is_dir() else None


@dataclass(frozen=True, repr=False)
class RunResult(_Shown):
    """A run's folder, and the content of its ``metrics.json``."""

    folder: Path
    metrics: dict[str, Any]

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def scores(self) -> pd.DataFrame:
        """The content of ``scores.csv``, with a row an example."""
        return read_scores(self.folder / SCORES, self.metrics.get("labels"))

    def _page(self) -> str:
        return run_page(self.folder)


@dataclass(frozen=True, repr=False)
class CheckResult(_Shown):
    """A check's folder, and the main content of its ``answer.json``.

    Attributes:
        answer: A few plain sentences.
        recommended: The chosen variant's name, or None.
        variants: Each variant's scores, verdicts and outcome.
        failed: The number of runs that failed.
        imports: Your own classes that the model needs, which ``uqhole.load`` must be told to trust.
        trust: ``trusted``, ``not trusted`` or ``undecided``, of the model on trial.
        points: The answer's sentences, under their headings.
        trained: What your ``train`` returned last, if that was mended and chosen.
    """

    folder: Path
    answer: str
    recommended: str | None
    variants: dict[str, Any]
    failed: int
    imports: list[str]
    trust: str
    points: dict[str, str]
    trained: Any = None

    @cached_property
    def model(self) -> "Model | None":
        """The chosen model, loaded; or None if there is none."""
        from uqhole.model.loading import load  # which imports Lightning

        return load(self.folder, trust=self.imports, trained=self.trained) if self.recommended else None

    def _summary(self) -> list[str]:
        return self.lines

    @property
    def lines(self) -> list[str]:
        """The answer as the command prints it."""
        return [
            line
            for heading, text in self.points.items()
            for line in textwrap.wrap(f"{heading + ':':<11}{text}", 100, subsequent_indent=" " * 11)
        ]


@dataclass(frozen=True, repr=False)
class SweepResult(_Shown):
    """A sweep's folder, its table with a row a run, and the content of ``diagnosis.json``."""

    folder: Path
    results: pd.DataFrame
    diagnosis: dict[str, Any]

    def _summary(self) -> list[str]:
        return [
            f"{name}: {headline(entry)}; "
            + ", ".join(f"{check} {shown_verdict(entry, check)}" for check in entry["findings"])
            for name, entry in self.diagnosis["variants"].items()
        ]


@dataclass(frozen=True, repr=False)
class StudyResult(_Shown):
    """A BO study's folder, its table with a row a run, and the content of ``findings.json``."""

    folder: Path
    results: pd.DataFrame
    findings: dict[str, Any]


@dataclass(frozen=True, repr=False)
class CalibrationResult(_Shown):
    """The folder of a calibration check, and the content of its ``metrics.json``."""

    folder: Path
    metrics: dict[str, Any]
