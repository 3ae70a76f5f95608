"""Lifting the estimators in a checkpoint of format 2."""

from typing import Any


def lift_estimator_states(state: dict[str, Any]) -> None:
    """Mark each Estimator in a ``state_dict`` as one whose posterior surrounds the mean of its samples."""
    for key, old in state.items():
        if isinstance(old, dict) and "reads_raw" in old:
            frames = old["frames"] and old["frames"] | {"reads_raw": old["reads_raw"]}
            state[key] = {"models": old["models"], "frames": frames, "classes": old["classes"], "pools": True}


def lift_mended_estimator(old: dict[str, Any]) -> dict[str, Any]:
    """Name the container that a mended estimator was given: a list of texts, a pandas frame or an array."""
    container = "texts" if old["takes_texts"] else "pandas" if old["schema"] else "array"
    return old | {"schema": {"container": container, "columns": old["schema"] or {}}}
