"""The time that a loaded model takes for one row."""

import math
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier

import uqhole

ROUNDS, CALLS = 7, 50


def one_row(scratch: Path) -> Iterator[tuple[str, float, float]]:
    """Each method's median milliseconds on a table of 30 columns, for a DataFrame and for a record."""
    frame = load_breast_cancer(as_frame=True).frame
    x, y = frame.drop(columns="target"), frame["target"]
    row, record, models = x.head(1), x.iloc[0].to_dict(), {}
    for method in ("GaussianProcess", "DeepEnsemble", "MCDropout", "MeanFieldVI", "Estimator"):
        settings = {"model": method, "data.dataset": frame, "trainer.enable_progress_bar": False}
        run = uqhole.fit(settings, {"trainer.max_epochs": 5}, out=scratch / method)
        models[method] = uqhole.load(run.folder)
    models["mended boosting"] = uqhole.mend(boosting := HistGradientBoostingClassifier().fit(x, y), x, y)
    calls = [partial(model.predict, inputs) for model in models.values() for inputs in (row, record)]
    calls.append(partial(boosting.predict_proba, row))
    # In turns, so that a slow spell of the machine falls on them all.
    *times, own = np.median([list(map(_milliseconds, calls)) for _ in range(ROUNDS)], axis=0)
    yield from zip(models, times[::2], times[1::2], strict=True)
    yield "boosting's own `predict_proba`", own, math.nan


def _milliseconds(call: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=CALLS))
