"""The columns that a Pipeline drops. They are found by trying, since any step may drop one."""

from collections.abc import Callable, Iterator
from typing import Any

import joblib
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.pipeline import Pipeline

from uqhole.data.tables.frames import as_frame, is_frame

MOST_TRIED = 300  # columns, since each takes a pass through the steps
_HOLDERS = {
    "estimator": ("FrozenEstimator", "_CalibratedClassifier"),
    "estimator_": ("FixedThreshold", "TunedThreshold"),
    "regressor_": ("TransformedTarget",),
    "calibrated_classifiers_": ("CalibratedClassifier",),
    "estimators_": ("Voting", "Stacking", "MultiOutput", "OneVsRest"),
}
"""The beginnings of the names of estimators that only hand rows on, by the attribute of the inner ones."""


def dropped_columns(model: Any, frame: pd.DataFrame, given: Callable[[pd.DataFrame], Any]) -> list[Any]:
    """Find the columns whose values do not reach a model's last step. ``given`` makes its rows of a frame."""

    def reaching(rows: pd.DataFrame) -> list[str]:
        try:
            return [_digest(own) for own in _last_inputs(model, given(rows.copy()))]
        except Exception:  # of any library's type. A step that refuses a value has read it
            return []

    if frame.shape[1] > MOST_TRIED or not (isinstance(model, Pipeline) or _held(model)):
        return []
    usual, dropped = reaching(frame), []
    for title in frame if usual else ():
        trials = [frame.copy() for _ in range(2)]
        trials[0][title], trials[1][title] = frame[title].array[::-1], _other_values(frame[title])
        if all(reaching(trial) == usual for trial in trials):
            dropped.append(title)
    return dropped if len(dropped) < frame.shape[1] else []


def _other_values(column: pd.Series) -> Any:
    """Give values that training never had, which show whether a constant column is read."""
    if column.dtype.kind in "mM" or infer_dtype(column) == "date":
        return column + pd.Timedelta(days=1000, hours=5)
    return 1000 - 3 * column.astype(float).fillna(0) if column.dtype.kind in "biuf" else "another value"


def _held(model: Any) -> list[Any]:
    names = (name for name, kinds in _HOLDERS.items() if type(model).__name__.startswith(kinds))
    held = [] if getattr(model, "passthrough", False) else getattr(model, next(names, "best_estimator_"), [])
    return held if isinstance(held, list) else [held]


def _last_inputs(model: Any, rows: Any) -> Iterator[Any]:
    held = _held(model)
    if isinstance(model, Pipeline):
        held = [model[-1]]
        for _, step in model.steps[:-1]:
            rows = step.transform(rows) if hasattr(step, "transform") else rows
    for inner in held:
        yield from _last_inputs(inner, rows)
    if not held:
        yield rows


def _digest(rows: Any) -> str:
    if is_frame(rows) or getattr(rows, "dtype", None) == "O":  # equal objects need not pickle alike
        return (as_frame(rows) if is_frame(rows) else pd.DataFrame(rows)).to_csv()
    return joblib.hash(rows)
