"""A row for each method, with the mean and the standard deviation over the seeds."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

from uqhole.data.corruptions import STRENGTHS, set_name
from uqhole.metrics.verdicts.checks import ood_sets
from uqhole.studies.sweep.grid import entries

LEVEL = 0.05
HIGHER = ("accuracy", "dice", "auroc")
UNRANKED = ("parameters", "seconds")
OF_TEST = ("accuracy", "dice", "rmse", "nll", "ece", "coverage")


def by_own_score(runs: pd.DataFrame, metric: str) -> pd.Series:
    """Give a metric such as ``ood/blur_1/auroc``, by the score that each run names as its own."""
    scores = runs["score"] if "score" in runs else pd.Series("epistemic", runs.index)
    keys = [metric if score == "epistemic" else f"{metric}_{score}" for score in scores]
    values = [runs[key].iloc[place] if key in runs else np.nan for place, key in enumerate(keys)]
    return pd.Series(values, runs.index, float)


def largest(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each entry's finished runs with its largest model and training set."""
    for name, runs in entries(results):
        runs = runs[runs["train_size"] == runs["train_size"].max()]
        yield name, runs[runs["parameters"] == runs["parameters"].max()].dropna(subset="test/epistemic")


def _shifts(runs: pd.DataFrame) -> dict[str, list[str]]:
    """Group the OOD sets by their column. A corruption's five severities share one."""
    kinds = {f"ood/{set_name(kind, level)}": kind for kind in STRENGTHS for level in range(1, 6)}
    groups: dict[str, list[str]] = {}
    for name in ood_sets(runs):
        groups.setdefault(re.sub(r"^ood/|_\d$" if name in kinds else "^ood/", "", name), []).append(name)
    return groups


def _by_seed(runs: pd.DataFrame) -> pd.DataFrame:
    found = {name: runs[f"test/{name}"] for name in OF_TEST if f"test/{name}" in runs}
    for shift, names in _shifts(runs).items():
        for metric in ("auroc", "fpr95"):
            each = [by_own_score(runs, f"{name}/{metric}") for name in names]
            found[f"{metric} {shift}"] = pd.concat(each, axis=1).mean(axis=1)
    found["aurc"] = by_own_score(runs, "test/aurc")
    costs = runs.reindex(columns=["total_parameters", "fit_seconds"])
    found |= {"parameters": costs["total_parameters"], "seconds": costs["fit_seconds"]}
    return pd.DataFrame(found).astype(float).groupby(runs["seed"]).mean()


def _clearly_best(values: pd.DataFrame, metric: str) -> str | None:
    """Name the variant that beats every other, seed for seed, by a two-sided t-test at 5%."""
    if metric == "coverage":
        values = -(values - 0.95).abs()
    values = (values if metric.split()[0] in (*HIGHER, "coverage") else -values).dropna(axis=1, how="all")
    if values.shape[1] < 2 or metric in UNRANKED:
        return None
    best = str(values.mean().idxmax())
    leads = values.drop(columns=best).rsub(values[best], axis=0)
    p_values = 2 * stdtr(leads.count() - 1, -leads.mean() / leads.sem())
    return best if (p_values < LEVEL).all() else None


def standings(results: pd.DataFrame) -> pd.DataFrame:
    """Tabulate ``table.csv``. Each metric has its mean, and the columns ``METRIC sd`` and ``METRIC best``."""
    kept = {name: runs for name, runs in largest(results) if len(runs)}
    if not kept:
        return pd.DataFrame({"method": [], "score": []})
    each = pd.concat({name: _by_seed(runs) for name, runs in kept.items()}).dropna(axis=1, how="all")
    table: dict[str, object] = {
        "method": list(kept),
        "score": [runs["score"].iloc[0] if "score" in runs else "epistemic" for runs in kept.values()],
        "seeds": [runs["seed"].nunique() for runs in kept.values()],
    }
    for metric in map(str, each):
        values = each[metric].unstack(0).reindex(columns=list(kept))
        table |= {metric: values.mean().to_numpy(), f"{metric} sd": values.std().to_numpy()}
        table[f"{metric} best"] = values.columns == _clearly_best(values, metric)
    return pd.DataFrame(table)
