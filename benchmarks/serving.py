"""The time that a loaded model takes for one row."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier

import uqhole

CALLS = 300


def one_row(scratch: Path) -> Iterator[tuple[str, float, float]]:
    """Each method's median milliseconds on a table of 30 columns, for a DataFrame and for a record."""
    frame = load_breast_cancer(as_frame=True).frame
    row = frame.drop(columns="target").head(1)
    for method in ("GaussianProcess", "DeepEnsemble", "MCDropout", "MeanFieldVI", "Estimator"):
        settings = {"model": method, "data.dataset": frame, "trainer.enable_progress_bar": False}
        model = uqhole.load(uqhole.fit(settings, {"trainer.max_epochs": 5}, out=scratch / method).folder)
        yield method, _milliseconds(model.predict, row), _milliseconds(model.predict, row.iloc[0].to_dict())
    x, y = frame.drop(columns="target"), frame["target"]
    mended = uqhole.mend(boosting := HistGradientBoostingClassifier().fit(x, y), x, y)
    yield (
        "mended boosting",
        _milliseconds(mended.predict, row),
        _milliseconds(mended.predict, row.iloc[0].to_dict()),
    )
    yield "boosting's own `predict_proba`", _milliseconds(boosting.predict_proba, row), math.nan


def _milliseconds(predict: Callable[[object], object], inputs: object) -> float:
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        predict(inputs)
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)
