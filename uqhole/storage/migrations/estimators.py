"""Lifting the estimators in a checkpoint of format 2."""

from functools import partial
from typing import Any

import numpy as np


def lift_estimator_state(old: dict[str, Any]) -> dict[str, Any]:
    """Mark an Estimator's state as one whose posterior surrounds the mean of its samples."""
    frames = old["frames"] and old["frames"] | {"reads_raw": old["reads_raw"]}
    return {"models": old["models"], "frames": frames, "classes": old["classes"], "pools": True}


def lift_mended_estimator(old: dict[str, Any]) -> dict[str, Any]:
    """Name the container that a mended estimator was given. An array may have been dense or sparse."""
    container = "texts" if old["takes_texts"] else "pandas" if old["schema"] else "array"
    schema = {"container": container, "columns": old["schema"] or {}, "takes_sparse": container == "array"}
    return old | {"schema": schema, "has_old_outputs": True}


def restore_old_outputs(library: Any, classifies: bool) -> None:
    """Make a ``LibraryAdapter`` give the outputs to which a mend of format 2 was fitted and calibrated."""
    library.counts_votes = True  # a saturated link's 0 counted as a tree's
    if hasattr(library, "loss") and not classifies:  # whatever CatBoost predicted passed for quantities
        library.classes, library.is_plain, library.gives_variance = None, False, False
    if hasattr(library.model, "predict_proba"):
        library.probabilities = partial(_old_probabilities, library)
    elif hasattr(library.model, "decision_function"):  # a one-versus-one last step went unnoticed
        library.gives_margins = True


def _old_probabilities(library: Any, rows: Any) -> np.ndarray:
    """Take ``logitraw``'s margins for probabilities, and a label's last class for 1 even if it is 0."""
    found = library.call(library.model.predict_proba, rows)
    if library.has_labels and isinstance(found, list):
        return np.stack([own[:, -1] for own in found], 1)
    return np.asarray(found)
