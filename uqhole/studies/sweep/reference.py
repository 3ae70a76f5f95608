"""Sets each run against a reference, such as the exact posterior, that saw the same data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from uqhole.metrics.promise import Means

PREFIX = "reference/"
RATIO, CORRELATION = "test/exact_ratio", "test/exact_correlation"


def _rank_correlation(ours: Means | None, theirs: Means | None) -> float:
    """Return Spearman's correlation of epistemic uncertainty, over the test inputs that both kept."""
    if not (ours and theirs):
        return math.nan
    _, first, second = np.intersect1d(ours.rows, theirs.rows, return_indices=True)
    both = pd.DataFrame({"ours": ours.epistemic[first], "theirs": theirs.epistemic[second]})
    return float(both.corr("spearman").iloc[0, 1])


def with_reference(
    results: pd.DataFrame, exact: pd.DataFrame, means_of: Callable[[Any], Means | None]
) -> pd.DataFrame:
    """Add to each run its comparison with the reference's run, which is the same row of ``exact``."""
    pairs = zip(results.to_dict("records"), exact.to_dict("records"), strict=True)
    unit = exact["test/epistemic"].astype(float)
    found = {
        RATIO: results["test/epistemic"].astype(float) / unit.where(unit > 0),
        CORRELATION: [_rank_correlation(means_of(ours), means_of(theirs)) for ours, theirs in pairs],
    }
    kept = exact.filter(regex=r"^(cell$|error$|method$|r_hat$|test/|ood/)")
    return results.assign(**found).join(kept.add_prefix(PREFIX))


def against_reference(runs: pd.DataFrame) -> dict[str, Any]:
    """Sum a variant up for its diagnosis: the largest model's means, and the reference's figures."""
    if RATIO not in runs or runs[RATIO].isna().all():
        return {}
    largest = runs[runs["parameters"] == runs["parameters"].max()]
    exact = runs.set_index("train_size").filter(regex=f"^{PREFIX}(test|ood)/").groupby(level=0).mean()
    exact = exact.rename(columns=lambda name: name.removeprefix(PREFIX))
    return {
        "exact_ratio": float(largest[RATIO].mean()),
        "exact_correlation": float(largest[CORRELATION].mean()),
        "reference": [{"train_size": int(size)} | row.dropna().to_dict() for size, row in exact.iterrows()],
    }
