"""Words an answer's warnings: leaks, and failures on rows that took no part in the choice."""

import math
from typing import Any

from uqhole.data.reasons import format_number
from uqhole.errors import listed
from uqhole.studies.check.choice import CandidateResult
from uqhole.studies.check.measures import MEASURES, spelt_score
from uqhole.studies.check.summary import DataSummary

CLEAR = 2.0  # standard errors
COVERAGE_SLACK = 0.03
SCORE_SLACK = {"accuracy": 0.03, "balanced_accuracy": 0.03, "r2": 0.05, "dice": 0.03}
MANY_FLAGGED = 0.15
BIAS_SLACK = 0.25  # standard deviations of the errors, at which it is 6% of their mean square


def about_leaks(data: DataSummary) -> list[str]:
    if not data.leaks:
        return []
    columns, give = ("column", "gives") if len(data.leaks) == 1 else ("columns", "give")
    return [
        f"The {columns} {listed(data.leaks)} {give} the target away, so every score here is too good unless "
        "you will know that when you predict. "
        "If you will not, leave it out with --data.ignore and check again."
    ]


def _falls_short(found: float | None, promised: float, rows: int, calibrating: int) -> bool:
    error = math.sqrt(promised * (1 - promised) * (1 / rows + 1 / calibrating))
    return found is not None and found < promised - COVERAGE_SLACK - CLEAR * error


def _failures(
    data: DataSummary, figures: dict[str, Any], chosen: CandidateResult, coverage: float | None
) -> list[str]:
    found, rows, measure, said = figures[data.measure], figures["rows"], data.measure, []
    if coverage and _falls_short(figures["coverage"], coverage, rows, data.val_size):
        said.append(f"coverage is {figures['coverage']:.0%}, where {coverage:.0%} was promised")
    error = chosen.score_error * math.sqrt(1 + 2 * data.val_size / rows)
    if found is not None and found < chosen.score - SCORE_SLACK[measure] - CLEAR * error:
        now, before = spelt_score(found, measure), spelt_score(chosen.score, measure)
        said.append(f"{MEASURES[measure]} is {now}, against {before} on validation rows")
    return said


def _about_level(tested: dict[str, Any]) -> list[str]:
    bias = tested.get("bias")
    if not bias or abs(bias) < tested["error_std"] * (BIAS_SLACK + CLEAR / math.sqrt(tested["rows"])):
        return []
    return [
        "The target's level has moved in a way that the model did not foresee: on the latest rows, the "
        f"predictions are {format_number(abs(bias))} too {'high' if bias > 0 else 'low'} on average. "
        "Fit it again often, or add an input that carries the level, such as the previous week's mean."
    ]


def about_shifts(
    data: DataSummary, chosen: CandidateResult, tested: dict[str, Any], coverage: float | None
) -> list[str]:
    """Say where the model falls short: on the test rows, and on each OOD file that has labels."""
    on_test, said = _failures(data, tested, chosen, coverage), []
    flagged = tested["flagged"]["the test examples"]
    if flagged > MANY_FLAGGED + CLEAR * math.sqrt(0.05 * (1 / tested["rows"] + 1 / data.val_size)):
        on_test.append(f"{flagged:.0%} of the rows are flagged as unfamiliar")
    if coverage and tested["over_time"] and not on_test:
        worst = min(tested["over_time"], key=lambda period: period["coverage"])
        if _falls_short(worst["coverage"], coverage - COVERAGE_SLACK, worst["rows"], data.val_size):
            on_test.append(f"coverage falls to {worst['coverage']:.0%} in the period from {worst['start']}")
    if on_test:
        where = "the latest rows" if data.split == "time" else "the test rows"
        said.append(
            f"The data shifts: on {where}, {'; and '.join(on_test)}. "
            "So do not expect the figures below to hold for new rows."
        )
    said += _about_level(tested)
    for name, figures in tested["on_ood"].items():
        if failures := _failures(data, figures, chosen, coverage):
            said.append(f"The model fails under the shift to {name}: there, {'; and '.join(failures)}.")
    return said
