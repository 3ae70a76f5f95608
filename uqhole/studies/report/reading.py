"""Says in words what a run's numbers mean, and which way is better."""

import math
from typing import Any

from uqhole.metrics.verdicts.findings import remarks_on_run

_HIGHER = (
    *("accuracy", "balanced_accuracy", "r2", "auroc", "error_auroc", "error_auroc_total", "aupr", "gap"),
    *("dice", "iou", "retention", "exact_correlation", "mean_auroc", "worst_auroc"),
)
_LOWER = (
    *("nll", "brier", "ece", "rmse", "calibration_error", "aurc", "fpr95", "conformal_size"),
    *("aurc_quality", "overconfidence", "data_ratio", "seconds"),
)


def direction(metric: str) -> int:
    """Return 1 if higher is better, −1 if lower is, and 0 if neither is."""
    metric = metric.removeprefix("scaled_")
    return (metric in _HIGHER) - (metric in _LOWER)


def arrow(metric: str) -> str:
    return {1: "\u00a0↑", -1: "\u00a0↓", 0: ""}[direction(metric)]


def _ranking(auroc: float) -> str:
    grades = {0.45: "backwards", 0.6: "no better than chance", 0.75: "weakly", 0.9: "fairly well"}
    return next((words for limit, words in grades.items() if auroc < limit), "well")


def _prediction(test: dict[str, float], classes: int) -> list[str]:
    if "dice" in test:
        return [
            f"Its mean Dice score is {test['dice']:.3f}, where it expected {test['quality']:.3f}. It is "
            f"right on {test['accuracy']:.1%} of the pixels, and its confidence is off by "
            f"{100 * test['ece']:.1f} points."
        ]
    if "r2" in test:
        return [
            f"It explains {max(test['r2'], 0):.0%} of the target's variance (R²), with a typical error of "
            f"{test['rmse']:.3g}. Its 95% intervals hold {test['coverage']:.0%} of the true values."
        ]
    if "accuracy" not in test:
        return []
    said = [f"It is right on {test['accuracy']:.1%} of the test examples, with {classes} classes."]
    if test["accuracy"] - test.get("balanced_accuracy", 1) > 0.1:
        said[0] += (
            f" Averaged over the classes that is only {test['balanced_accuracy']:.1%}, so it neglects the "
            "rare ones. Try model.class_weight: balanced."
        )
    if "ece_floor" in test:
        ece, floor = test["ece"], test["ece_floor"]
        verdict = "about what" if ece <= 2 * floor else f"well above the {100 * floor:.1f} that"
        said.append(
            f"Its confidence is off by {100 * ece:.1f} points on average, {verdict} chance alone gives."
        )
    return said


def interpretation(metrics: dict[str, Any]) -> list[str]:
    known = {key: v for key, v in metrics.items() if isinstance(v, int | float) and not math.isnan(v)}
    test = {key.removeprefix("test/"): value for key, value in known.items() if key.startswith("test/")}
    said = _prediction(test, metrics["outputs"])
    if metrics["samples"] == 1 and not test.get("epistemic"):
        return said
    if "error_auroc" in test:
        auroc = test["error_auroc"]
        said.append(f"Epistemic uncertainty ranks its mistakes {_ranking(auroc)} (AUROC {auroc:.2f}).")
    for key, auroc in known.items():
        if key.startswith("ood/") and key.endswith("/auroc"):
            shuffled = known.get(f"{key}_shuffled", 0)
            noise = ", but noise on one network would do as well" if shuffled >= auroc >= 0.6 else ""
            name = key.split("/")[1]
            said.append(
                f"It picks out the unfamiliar set {name} {_ranking(auroc)} (AUROC {auroc:.2f}){noise}."
            )
    if "conformal_coverage" in test:
        said.append(
            f"Its conformal answers hold the truth for {test['conformal_coverage']:.0%} of the test set."
        )
    return said + remarks_on_run(metrics)
