"""The columns that say what to do with each row: ``flagged``, ``reason`` and ``defer``."""

from typing import Any

import numpy as np

from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.deferral import ErrorLimit


def _reasons(scores: Scores, threshold: float | None, outside: np.ndarray) -> np.ndarray:
    is_finite = (
        scores["total"].isfinite() & scores["prediction"].isfinite().reshape(len(outside), -1).all(1)
    ).numpy()
    is_high = scores["novelty"].numpy() > (np.inf if threshold is None else threshold)
    own = np.where(is_finite, np.where(is_high, "high epistemic uncertainty", ""), "the result is not finite")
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
        "flagged": np.where(flagged, True, None) if threshold is None else flagged,
        "reason": reason,
    }  # type: ignore[call-overload]
    if posthoc and (limit := limit_in(posthoc)):
        chance = LIKELIHOODS[posthoc.task].risk(scores, limit.tolerance).numpy()
        columns |= {"risk": chance, "defer": limit.defers(chance, flagged)}
    return columns


def fit_error_limit(
    scores: Scores, threshold: float | None, task: str, max_error: float, tolerance: Any
) -> ErrorLimit:
    """Fit an error limit to the scores of labelled rows that the model was not trained on."""
    kind = LIKELIHOODS[task]
    chance, wrong = kind.risk(scores, tolerance), kind.is_wrong(scores, tolerance)
    return ErrorLimit.fit(chance.numpy(), wrong.numpy(), is_flagged(scores, threshold), max_error, tolerance)


def wrong_answers(scores: Scores, threshold: float | None, posthoc: Any) -> np.ndarray:
    """Say whether each labelled row that the error limit does not defer is wrong."""
    kind, limit = LIKELIHOODS[posthoc.task], ErrorLimit(**posthoc.error_limit)
    deferred = limit.defers(kind.risk(scores, limit.tolerance).numpy(), is_flagged(scores, threshold))
    return kind.is_wrong(scores, limit.tolerance).numpy()[~deferred]


def deferral_metrics(scores: Scores, threshold: float | None, posthoc: PostHoc | None) -> dict[str, float]:
    """Measure the share of a test set that is answered, and the share of those answers that is wrong."""
    if not limit_in(posthoc):
        return {}
    wrong = wrong_answers(scores, threshold, posthoc)
    error = float(wrong.mean()) if len(wrong) else np.nan
    return {"test/automated": len(wrong) / len(scores["total"]), "test/automated_error": error}
