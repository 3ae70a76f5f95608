"""The rule that picks a method. It sees validation data only."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from uqhole.checking.understanding import Understanding
from uqhole.verdicts.checks import LEARNT_MARGIN, ood_sets
from uqhole.verdicts.findings import CHECKS

FEWEST_EXAMPLES = 100
BEYOND_CHANCE = 3  # standard errors
AS_GOOD = {"accuracy": 0.02, "balanced_accuracy": 0.02, "r2": 0.03}


@dataclass
class CandidateResult:
    """How a candidate's largest model did. ``detection`` has its AUROC on each made OOD set."""

    called: str
    score: float = math.nan
    score_error: float = 0.0
    learnt: bool = False
    detection: dict[str, float] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)
    collapsed: bool = False
    failure: str | None = None

    @property
    def mean_detection(self) -> float:
        return sum(self.detection.values()) / len(self.detection) if self.detection else 0.5

    def having(self, verdict: str) -> list[str]:
        return [check for check, found in self.verdicts.items() if found == verdict]

    @property
    def passes(self) -> bool:
        return bool(self.having("holds")) and not (self.having("violated") or self.collapsed)


def _has_learnt(means: pd.Series, shares: list[float], rows: float) -> bool:
    """Whether it beats what a guess that ignores the inputs could reach on this many rows."""
    if not shares:
        return bool(means["test/r2"] > max(LEARNT_MARGIN, BEYOND_CHANCE**2 / rows))
    most, even = max(shares), 1 / len(shares)
    guesses = {
        "test/accuracy": (most, math.sqrt(most * (1 - most) / rows)),
        "test/balanced_accuracy": (
            even,
            even * math.sqrt(sum(even * (1 - even) / (s * rows) for s in shares)),
        ),
    }
    return any(
        means[metric] > chance + max(LEARNT_MARGIN * (1 - chance), BEYOND_CHANCE * error)
        for metric, (chance, error) in guesses.items()
    )


def result_of(called: str, trials: pd.DataFrame, data: Understanding) -> CandidateResult:
    """From a candidate's runs at the full size."""
    done = trials[trials["status"] == "done"]
    if done.empty:
        return CandidateResult(called, failure=trials["error"].iloc[0])
    means, pool = done.mean(numeric_only=True), data.train_size + data.val_size
    # Each seed draws its own validation rows, and some come twice.
    rows = pool * (1 - (1 - data.val_size / pool) ** len(done))
    score = float(means[f"test/{data.measure}"])
    if data.measure == "r2":
        error = 2 * (1 - score) * math.sqrt(max(score, 0) / rows)
    else:
        even_rows = (
            len(data.shares) ** 2 / sum(1 / (s * rows) for s in data.shares) if data.weighted else rows
        )
        error = math.sqrt(score * (1 - score) / even_rows)
    return CandidateResult(called, score, error, _has_learnt(means, data.shares, rows), detection_of(done))


def detection_of(runs: pd.DataFrame) -> dict[str, float]:
    found = {name.removeprefix("ood/"): float(runs[f"{name}/auroc"].mean()) for name in ood_sets(runs)}
    return {name: auroc for name, auroc in found.items() if not math.isnan(auroc)}


def with_verdicts(candidate: CandidateResult, entry: dict[str, Any]) -> None:
    candidate.verdicts = {check: entry[check] for check in CHECKS}
    candidate.collapsed = bool(entry["collapsed"])


def choose(candidate_results: dict[str, CandidateResult], measure: str) -> dict[str, str]:
    """Each candidate's outcome: the first step of the rule that it fails, or ``chosen``."""
    usable = [s for s in candidate_results.values() if s.learnt]
    best = max(usable, key=lambda s: s.score, default=None)
    bar = best.score - max(AS_GOOD[measure], best.score_error) if best else math.inf
    winner = max(
        (s for s in usable if s.score >= bar and s.passes), key=lambda s: s.mean_detection, default=None
    )

    def outcome(candidate: CandidateResult) -> str:
        steps = {
            "failed": candidate.failure,
            "learnt nothing": not candidate.learnt,
            "less accurate": candidate.score < bar,
            "violates a verdict": candidate.having("violated"),
            "unproven": not candidate.passes,
            "detects less": candidate is not winner,
        }
        return next((step for step, fails in steps.items() if fails), "chosen")

    return {name: outcome(candidate) for name, candidate in candidate_results.items()}
