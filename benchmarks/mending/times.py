"""How long `GaussianProcess` takes to fit."""

import statistics
import time

from sklearn.datasets import make_classification
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import Matern

import uqhole
from benchmarks import measure


def seconds(model, rows: int) -> float:
    x, y = make_classification(rows, 30, n_informative=10, random_state=0)
    started = time.perf_counter()
    model.fit(x, y)
    return time.perf_counter() - started


def small_fit() -> tuple[float, float, float]:
    """Ours; scikit-learn's default, whose kernel is fixed; and the same with a kernel to fit."""
    ours, fixed = (
        statistics.median(seconds(make(), 2000) for _ in range(5))
        for make in (uqhole.Classifier, GaussianProcessClassifier)
    )
    return ours, fixed, seconds(GaussianProcessClassifier(1.0 * Matern(5.0)), 2000)


def _alone(rows: int) -> tuple[float, float]:
    seconds(uqhole.Classifier(), 100)  # which pays for the imports
    return seconds(uqhole.Classifier(), rows), measure.peak_megabytes() / 1000


def large_fit(rows: int) -> tuple[float, float]:
    """Seconds, and the whole process's peak in gigabytes."""
    with measure.fresh_process() as process:
        return process.submit(_alone, rows).result()
