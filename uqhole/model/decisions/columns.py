"""The columns that say what to do with each row: ``flagged``, ``reason`` and ``defer``."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.deferral import Classes, ErrorLimit


def is_finite(scores: Scores) -> Tensor:
    """Say which rows have a finite prediction and uncertainty."""
    return scores["total"].isfinite() & scores["prediction"][:, None].double().isfinite().flatten(1).all(1)


def _reasons(scores: Scores, threshold: float | None, outside: np.ndarray) -> np.ndarray:
    is_high = scores["novelty"].numpy() > (np.inf if threshold is None else threshold)
    own = np.where(
        is_finite(scores).numpy(),
        np.where(is_high, "high epistemic uncertainty", ""),
        "the result is not finite",
    )
    return np.where(outside == "", own, outside)


def is_flagged(scores: Scores, threshold: float | None) -> np.ndarray:
    """Say which rows are flagged, from scores that mark those ``outside`` the training data."""
    return _reasons(scores, threshold, np.where(scores["outside"], "outside", "")) != ""


def limit_in(posthoc: PostHoc | None) -> ErrorLimit | None:
    return ErrorLimit(**posthoc.error_limit) if posthoc and posthoc.error_limit else None


def decision_columns(
    scores: Scores, threshold: float | None, outside: np.ndarray, posthoc: PostHoc | None
) -> dict[str, Any]:
    """Make the decision columns. ``outside`` has the reason of each row outside the training data.

    With no threshold, whether the other rows can be relied on is unknown.
    """
    reason = _reasons(scores, threshold, outside)
    flagged = reason != ""
    columns = {
        "novelty": scores["novelty"].numpy(),
        "flagged": np.where(flagged, True, None) if threshold is None else flagged,  # type: ignore[call-overload]
        "reason": reason,
    }
    if posthoc and (limit := limit_in(posthoc)):
        chance = LIKELIHOODS[posthoc.task].risk(scores, limit.tolerance).numpy()
        columns |= {"risk": chance, "defer": limit.defers(chance, flagged, scores["prediction"].numpy())}
    return columns


def fit_error_limit(
    scores: Scores,
    threshold: float | None,
    task: str,
    max_error: float,
    tolerance: Any,
    per_class: bool = False,
    names: Sequence[Any] | None = None,
) -> ErrorLimit:
    """Fit an error limit to the scores of labelled rows that the model was not trained on."""
    kind, classes, flagged = LIKELIHOODS[task], None, is_flagged(scores, threshold)
    chance, wrong = kind.risk(scores, tolerance).numpy(), kind.is_wrong(scores, tolerance).numpy()
    if kind.has_classes:
        shares = scores["probabilities"].nanmean(0)
        classes = Classes(scores["label"].numpy(), scores["prediction"].numpy(), shares.numpy())
    limit = ErrorLimit.fit(chance, wrong, flagged, max_error, tolerance, classes, per_class)
    return replace(limit, is_of_quality=True) if "quality" in scores else limit.named(names)


def is_answered(scores: Scores, threshold: float | None, posthoc: Any) -> np.ndarray:
    """Say which rows the error limit does not defer."""
    limit = ErrorLimit(**posthoc.error_limit)
    chance = LIKELIHOODS[posthoc.task].risk(scores, limit.tolerance).numpy()
    return ~limit.defers(chance, is_flagged(scores, threshold), scores["prediction"].numpy())


def wrong_answers(scores: Scores, threshold: float | None, posthoc: Any) -> np.ndarray:
    """Say whether each labelled row that the error limit does not defer is wrong."""
    wrong = LIKELIHOODS[posthoc.task].is_wrong(scores, posthoc.error_limit["tolerance"])
    return wrong.numpy()[is_answered(scores, threshold, posthoc)]


def deferral_metrics(scores: Scores, threshold: float | None, posthoc: PostHoc | None) -> dict[str, float]:
    """Measure the share of a test set that is answered, and the share of those answers that is wrong."""
    if not limit_in(posthoc):
        return {}
    wrong = wrong_answers(scores, threshold, posthoc)
    error = float(wrong.mean()) if len(wrong) else np.nan
    return {"test/automated": len(wrong) / len(scores["total"]), "test/automated_error": error}
