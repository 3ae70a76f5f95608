"""Judges the candidates, and picks one by a rule that sees validation data only."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqhole.metrics.verdicts.checks import LEARNT_MARGIN, MOST_OVERCONFIDENCE, ood_sets
from uqhole.metrics.verdicts.findings import CHECKS
from uqhole.studies.check.summary import DataSummary

FEWEST_EXAMPLES = 100
BEYOND_CHANCE = 3  # standard errors
AS_GOOD = {"accuracy": 0.02, "balanced_accuracy": 0.02, "r2": 0.03, "dice": 0.02}
DICE_SPREAD = 1.0  # images' standard deviation, over their mean shortfall
REAL = 3  # how many times a made-up set a real one counts
# A candidate's merit is its mean AUROC, with these for a test that holds, for trust, and for its score.
FOR_TEST, FOR_TRUST, FOR_SCORE = 0.02, 0.04, 5.0


@dataclass
class CandidateResult:
    """Records how a candidate's largest model did.

    ``detection`` has the AUROC of ``novelty`` on each OOD set, since flags rest on that, and
    ``epistemic_detection`` that of ``epistemic``, which the tests judge.
    ``wrong_side`` has the tests with a figure past its limit, and ``untried`` those with nothing to compare.
    """

    called: str
    score: float = math.nan
    score_error: float = 0.0
    learnt: bool = False
    detection: dict[str, float] = field(default_factory=dict)
    epistemic_detection: dict[str, float] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)
    collapsed: bool = False
    failure: str | None = None
    wrong_side: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    overconfidence: float | None = None
    is_storable: bool = True
    cannot_win: bool = False

    @property
    def mean_detection(self) -> float:
        weights = [REAL if name.startswith("held_out") else 1 for name in self.detection]
        return float(np.average(list(self.detection.values()), weights=weights)) if weights else 0.5

    def having(self, verdict: str) -> list[str]:
        return [check for check, found in self.verdicts.items() if found == verdict]

    @property
    def passes(self) -> bool:
        return bool(self.having("holds")) and not (self.having("violated") or self.collapsed)

    @property
    def trust(self) -> Literal["trusted", "not trusted", "undecided"]:
        if self.having("violated") or self.collapsed:
            return "not trusted"
        is_shown = self.learnt and {"promise", "ood"} <= set(self.having("holds")) and not self.wrong_side
        return "trusted" if is_shown else "undecided"

    @property
    def merit(self) -> float:
        """Rank it by detection, tests and score. A test that it cannot take is not held against it."""
        tests = len(self.having("holds")) + ("size" in self.untried) - len(self.wrong_side)
        earned = self.mean_detection + FOR_TEST * tests + (FOR_TRUST if self.trust == "trusted" else 0)
        return earned + FOR_SCORE * self.score

    def stored(self, outcome: str) -> dict[str, Any]:
        """Return its entry under ``variants`` in ``answer.json``."""
        entry = {"outcome": outcome, "trust": self.trust, "mean_detection": self.mean_detection, "test": None}
        entry |= asdict(self)
        entry["is_outrun"] = entry.pop("cannot_win")
        return entry


def _has_learnt(means: pd.Series, shares: list[float], rows: float) -> bool:
    """Say whether it beats what a guess that ignores the inputs could reach on this many rows."""
    if not shares:
        return bool(means["test/r2"] > max(LEARNT_MARGIN, BEYOND_CHANCE**2 / rows))
    most, even = max(shares), 1 / len(shares)
    if "test/dice" in means:  # an image's many pixels leave a guess little room for luck
        return bool(means["test/balanced_accuracy"] > even + 2 * LEARNT_MARGIN * (1 - even))
    balanced_error = even * math.sqrt(sum(even * (1 - even) / (share * rows) for share in shares))
    guesses = {
        "test/accuracy": (most, math.sqrt(most * (1 - most) / rows)),
        "test/balanced_accuracy": (even, balanced_error),
    }
    return any(
        means[metric] > chance + max(LEARNT_MARGIN * (1 - chance), BEYOND_CHANCE * error)
        for metric, (chance, error) in guesses.items()
    )


def result_of(called: str, trials: pd.DataFrame, data: DataSummary) -> CandidateResult:
    """Sum up a candidate's runs at the full size."""
    done = trials[trials["status"] == "done"]
    if done.empty:
        return CandidateResult(called, failure=trials["error"].iloc[0])
    means, pool = done.mean(numeric_only=True), data.train_size + data.val_size
    # Each seed draws its own validation rows, and some come twice.
    rows = pool * (1 - (1 - data.val_size / pool) ** (1 if data.split == "time" else len(done)))
    if data.independent:  # a group's rows may be alike
        rows = min(rows, data.independent * rows / pool)
    score = float(means[f"test/{data.measure}"])
    if data.measure == "dice":
        error = DICE_SPREAD * (1 - score) / math.sqrt(rows)
    elif data.measure == "r2":
        error = 2 * (1 - score) * math.sqrt(max(score, 0) / rows)
    else:
        even_rows = (
            len(data.shares) ** 2 / sum(1 / (s * rows) for s in data.shares) if data.weighted else rows
        )
        error = math.sqrt(score * (1 - score) / even_rows)
    result = CandidateResult(called, score, error, _has_learnt(means, data.shares, rows))
    add_detection(result, done)
    return result


def _mean_on_each_set(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    found = {name.removeprefix("ood/"): float(runs[f"{name}/{metric}"].mean()) for name in ood_sets(runs)}
    return {name: mean for name, mean in found.items() if not math.isnan(mean)}


def add_detection(candidate: CandidateResult, runs: pd.DataFrame) -> None:
    """Record how well these runs of a candidate found their OOD sets."""
    candidate.detection |= _mean_on_each_set(runs, "auroc_novelty")
    candidate.epistemic_detection |= _mean_on_each_set(runs, "auroc")


def set_verdicts(candidate: CandidateResult, entry: dict[str, Any]) -> None:
    candidate.verdicts = {check: entry[check] for check in CHECKS}
    candidate.collapsed = bool(entry["collapsed"])
    candidate.overconfidence = entry["overconfidence"]
    candidate.untried = [check for check in CHECKS if not entry["deciding"][check]]
    beyond = {
        "promise": (entry["overconfidence"] or 0) > MOST_OVERCONFIDENCE,
        "ood": min(candidate.epistemic_detection.values(), default=1) < 0.5,
    }
    candidate.wrong_side = [check for check in CHECKS if check in entry["wrong_side"] or beyond.get(check)]


def _least_score(eligible: list[CandidateResult], sound: list[CandidateResult], measure: str) -> float:
    """Return the lowest score that counts as about as good as the best."""
    best = max(eligible, key=lambda s: s.score)
    least = best.score - max(AS_GOOD[measure], best.score_error)
    best_sound = max((s.score for s in sound), default=-math.inf)
    if least - AS_GOOD[measure] <= best_sound < least:  # soundness is worth as much again
        return max(least - AS_GOOD[measure], best_sound - AS_GOOD[measure] / 2)
    return least


def choose(
    results: dict[str, CandidateResult], measure: str, preferred: Sequence[str] = ()
) -> dict[str, str]:
    """Give each candidate's outcome: the first step of the rule that it fails, or ``chosen``.

    Of the ``preferred``, the first is chosen if it is trusted, and otherwise the next that passes.
    One is always chosen if any has learnt something and can be stored, even if it fails a test.
    """
    eligible = [s for s in results.values() if s.learnt and s.is_storable]
    sound = [s for s in eligible if s.passes and not s.cannot_win]
    least = _least_score(eligible, sound, measure) if eligible else -math.inf
    favoured = [s for name in preferred for s in sound if s is results[name]]
    favoured = [s for s in favoured if s.trust == "trusted"] or favoured[::-1]
    accurate = [s for s in eligible if s.score >= least]
    finalists = favoured[:1] or [s for s in sound if s.score >= least] or accurate
    winner = max(finalists, key=lambda s: (not s.cannot_win, s.merit), default=None)
    lost_to_sound = winner is not None and winner.passes

    def outcome(candidate: CandidateResult) -> str:
        steps = {
            "chosen": candidate is winner,
            "failed": candidate.failure,
            "learnt nothing": not candidate.learnt,
            "cannot be stored": not candidate.is_storable,
            "less accurate": candidate.score < least,
            "violates a verdict": lost_to_sound and candidate.having("violated"),
            "could not win, so was not tested further": candidate.cannot_win,
            "unproven": lost_to_sound and not candidate.passes,
        }
        otherwise = "not your model" if favoured else "has less merit"
        return next((step for step, fails in steps.items() if fails), otherwise)

    return {name: outcome(candidate) for name, candidate in results.items()}
