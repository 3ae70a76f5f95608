"""A set's metrics, from the scores of its examples. A metric of no examples is NaN."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from uqhole.metrics.calibration import (
    calibration_curve,
    curve_error,
    ece_floor,
    expected_calibration_error,
    expected_error,
)
from uqhole.metrics.ranking import aupr, aurc, auroc, auroc_error, fpr95
from uqhole.metrics.shuffle import shuffle_gain
from uqhole.metrics.uncertainty import Scores

UNCERTAINTIES = ("total", "aleatoric", "epistemic")
BASELINES = (
    *("novelty", "total", "aleatoric", "max_softmax", "energy"),
    *("input_sd", "nearest", "knn", "mahalanobis", "vim"),
)
OWN = "own/"
"""What comes before the name of a score that a method brings."""
UNDER_SHIFT = ("accuracy", "dice", "rmse", "nll", "ece", "coverage")
SCALED = ("nll", "brier", "ece", "coverage", "calibration_error")


def summarise_classification(scores: Scores) -> dict[str, Tensor]:
    """Measure the accuracy, calibration and uncertainty of a labelled set."""
    labels, correct = scores["label"], scores["correct"]
    recalls = torch.bincount(labels, correct.double()) / torch.bincount(labels)
    return {
        "accuracy": correct.double().mean(),
        "balanced_accuracy": recalls.nanmean(),
        "nll": scores["nll"].mean(),
        "brier": scores["brier"].mean(),
        "ece": expected_calibration_error(scores["confidence"], correct),
        "ece_floor": ece_floor(scores["confidence"]),
        **summarise_uncertainty(scores, correct),
        "aurc": aurc(scores["epistemic"], ~correct),
    }


def summarise_regression(scores: Scores) -> dict[str, Tensor]:
    """Measure the error, calibration and uncertainty of a quantity, and its 95% intervals' coverage."""
    squared_error, close = scores["error"].square().mean(), is_close(scores["error"])
    return {
        "rmse": squared_error.sqrt(),
        "r2": 1 - squared_error / scores["label"].var(correction=0),
        "nll": scores["nll"].mean(),
        "coverage": scores["within"].double().mean(),
        "calibration_error": curve_error(calibration_curve(scores["quantile"])),
        "expected_error": expected_error(len(scores["quantile"])).to(squared_error),
        # Noise is no fault of the epistemic uncertainty's, so each error counts in units of its row's.
        **summarise_uncertainty(
            scores, is_close(scores["error"] / scores["aleatoric"].sqrt().clamp(min=1e-30))
        ),
        "error_auroc_total": auroc(scores["total"][close], scores["total"][~close]),
        "aurc": aurc(scores["epistemic"], scores["error"]),
    }


def summarise_posthoc(scores: Scores, summarise: Callable[[Scores], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Measure what any temperature changed, and any conformal sets' coverage and mean size."""
    metrics = {}
    if "scaled_nll" in scores:
        scaled = {k.removeprefix("scaled_"): v for k, v in scores.items() if k.startswith("scaled_")}
        summary = summarise(scaled)
        metrics = {f"scaled_{name}": summary[name] for name in SCALED if name in summary}
    means = {"conformal_coverage": "covered", "conformal_size": "conformal_size"}
    counts = scores.get("label_mask", scores.get("mask", ...))
    return metrics | {
        name: scores[key][counts].double().mean() for name, key in means.items() if key in scores
    }


def is_close(errors: Tensor) -> Tensor:
    """Say which absolute errors are no larger than the median, and so count as correct."""
    return errors <= errors.median()


def mean_uncertainties(scores: Scores) -> dict[str, Tensor]:
    return {name: scores[name].mean() for name in UNCERTAINTIES}


def summarise_uncertainty(scores: Scores, correct: Tensor) -> dict[str, Tensor]:
    epistemic = scores["epistemic"]
    return {
        **mean_uncertainties(scores),
        "epistemic_correct": epistemic[correct].mean(),
        "epistemic_wrong": epistemic[~correct].mean(),
        "error_auroc": auroc(epistemic[correct], epistemic[~correct]),
        "error_auroc_se": auroc_error(epistemic[correct], epistemic[~correct]),
        "error_auroc_total": auroc(scores["total"][correct], scores["total"][~correct]),
    }


def summarise_detection(familiar: Scores, unfamiliar: Scores) -> dict[str, Tensor]:
    """Measure how well epistemic uncertainty, and each scored baseline, picks out the OOD examples."""
    inside, outside = familiar["epistemic"], unfamiliar["epistemic"]
    return {
        "epistemic": outside.mean(),
        "gap": outside.mean() - inside.mean(),
        "auroc": auroc(inside, outside),
        "auroc_se": auroc_error(inside, outside),
        "aupr": aupr(inside, outside),
        "fpr95": fpr95(inside, outside),
        **({"quality": unfamiliar["quality"].mean()} if "quality" in unfamiliar else {}),
        **{
            f"auroc_{name}": auroc(familiar[name], unfamiliar[name]) for name in BASELINES if name in familiar
        },
        **{
            f"{metric.__name__}_{name}": metric(familiar[key], unfamiliar[key])
            for name, key in rankings(familiar).items()
            for metric in (auroc, fpr95)
        },
    }


def rankings(scores: Scores) -> dict[str, str]:
    """Name the keys of a method's own scores. One with none, and no epistemic uncertainty, has a baseline."""
    own = {key.removeprefix(OWN): key for key in scores if key.startswith(OWN)}
    return own or (
        {"max_softmax": "max_softmax"} if "max_softmax" in scores and not scores["epistemic"].any() else {}
    )


def own_columns(scores: Scores) -> dict[str, Any]:
    return {key.removeprefix(OWN): values.numpy() for key, values in scores.items() if key.startswith(OWN)}


def summarise_rankings(scores: Scores) -> dict[str, Tensor]:
    """Measure the AURC by each of the ``rankings``, on a labelled set."""
    errors = scores["error"] if "error" in scores else ~scores["correct"]
    known = ~errors.isnan()
    return {f"aurc_{name}": aurc(scores[key][known], errors[known]) for name, key in rankings(scores).items()}


def summarise_shuffle(
    detection: dict[str, Tensor], panels: tuple[Tensor, Tensor] | None, labels: int = 1
) -> dict[str, Tensor]:
    """Compute ``auroc_shuffled``, and the standard error of the gain over it, from panels of logits.

    Regression needs none: its variances would only change places, which leaves ½ on average.
    """
    if panels is None:
        return {"auroc_shuffled": torch.tensor(0.5), "gain_se": detection["auroc_se"]}
    gain, error = shuffle_gain(*panels, labels)
    return {"auroc_shuffled": (detection["auroc"] - gain.cpu()).clamp(0, 1), "gain_se": error}
