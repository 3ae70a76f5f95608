"""Sets each run's mean predictions against those of the same model and seed with more data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.metrics.promise import Means, overconfidence
from uqhole.metrics.verdicts.checks import GROWTH
from uqhole.storage.means import read_means
from uqhole.studies.sweep.grid import entries


def stored_means(folder: Path, run: dict[str, Any]) -> Means | None:
    return read_means(folder / "cells" / run["cell"])


def with_overconfidence(results: pd.DataFrame, means_of: Callable[[Any], Means | None]) -> pd.DataFrame:
    """Add each run's overconfidence, against the next with ``GROWTH`` times its data or the largest."""
    found = {}
    for _, runs in entries(results):
        for _, line in runs.dropna(subset="test/epistemic").groupby(["parameters", "seed"]):
            ordered = line.sort_values("train_size").to_dict("index")
            means = {key: kept for key, run in ordered.items() if (kept := means_of(run))}
            sizes = {key: ordered[key]["train_size"] for key in means}
            for key, size in sizes.items():
                if larger := [other for other in sizes if sizes[other] > size]:
                    later = next((other for other in larger if sizes[other] >= GROWTH * size), larger[-1])
                    found[key] = (sizes[later], *overconfidence(means[key], means[later]))
    columns = ["later_size", "test/overconfidence", "test/overconfidence_se"]
    return results.join(pd.DataFrame.from_dict(found, orient="index", columns=columns)) if found else results
