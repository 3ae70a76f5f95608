"""Sets a sweep's variants against a baseline, seed for seed, in one table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from uqhole.metrics.verdicts.checks import AXES, ood_sets
from uqhole.metrics.verdicts.findings import CHECKS
from uqhole.studies.sweep.grid import entries, grid_options
from uqhole.studies.sweep.standings import by_own_score
from uqhole.studies.sweep.verdict import end_to_end, retention

CONFIDENCE = 0.95
MEANS = (
    "accuracy",
    "dice",
    "rmse",
    "nll",
    "ece",
    "calibration_error",
    "error_auroc",
    "exact_ratio",
    "exact_correlation",
)


def _worst(runs: pd.DataFrame) -> pd.Series:
    """Find the worst retention, data ratio and overconfidence among the cells' means."""
    ratios = runs[AXES].assign(ratio=runs.get("test/overconfidence", np.nan)).groupby(AXES)["ratio"].mean()
    found = {"retention": retention(runs), "data_ratio": end_to_end(runs, "train_size").max()}
    return pd.Series(found | {"overconfidence": ratios.max()}, dtype=float)


def _of_one_seed(runs: pd.DataFrame) -> dict[str, float]:
    each = {name: by_own_score(runs, f"{name}/auroc") for name in ood_sets(runs)}
    aurocs = pd.DataFrame(each, runs.index).stack().dropna()
    # One plain network has no epistemic uncertainty by which to rank its errors.
    means = [name for name in MEANS if name != "error_auroc" or runs["test/epistemic"].any()]
    seconds = [name for name in ("fit_seconds", "test_seconds") if name in runs]
    return {
        **{name: runs[f"test/{name}"].mean() for name in means if f"test/{name}" in runs},
        "mean_auroc": aurocs.mean(),
        "worst_auroc": aurocs.min(),
        "seconds": runs[seconds].sum().sum(),
    }


def _by_seed(runs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({seed: _of_one_seed(group) for seed, group in runs.groupby("seed")}, dtype=float).T


def _paired(differences: pd.Series) -> dict[str, float]:
    """Return the mean difference, with Student's interval if there are two seeds."""
    count, mean = differences.count(), differences.mean()
    margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * differences.sem() if count > 1 else np.nan
    return {"difference": mean, "low": mean - margin, "high": mean + margin}


def _differences(runs: pd.DataFrame, baseline: pd.DataFrame, keys: list[str]) -> dict[str, float]:
    """Take paired differences from the baseline, over the cells and OOD sets that both have."""
    sides = [side.set_index(keys, drop=False).dropna(axis=1, how="all") for side in (runs, baseline)]
    cells = sides[0].index.intersection(sides[1].index)
    unshared = [f"{name}/auroc" for name in {*ood_sets(sides[0])} ^ {*ood_sets(sides[1])}]
    if cells.empty:
        return {}
    ours, theirs = (
        side.loc[cells].drop(columns=unshared, errors="ignore").reset_index(drop=True) for side in sides
    )
    paired = {metric: _paired(values) for metric, values in (_by_seed(ours) - _by_seed(theirs)).items()}
    # A worst case over the seeds' means has no value for each seed, so the jackknife gives its scatter.
    seeds = ours["seed"].unique()
    without = pd.DataFrame(
        _worst(ours[ours["seed"] != s]) - _worst(theirs[theirs["seed"] != s]) for s in seeds
    )
    for metric, difference in (_worst(ours) - _worst(theirs)).items():
        scatter = (len(seeds) - 1) * (without[metric] - without[metric].mean())
        paired[metric] = _paired(difference + scatter) | {"difference": difference}
    return {f"{metric}_{part}": value for metric, parts in paired.items() for part, value in parts.items()}


def compare(results: pd.DataFrame, diagnosis: dict[str, Any], baseline: str | None = None) -> pd.DataFrame:
    """Tabulate each entry of the diagnosis against the baseline, as ``comparison.csv`` holds them.

    The baseline is by default the first variant. Under a further grid axis, it has the same value there.
    """
    options = grid_options(results)
    results = results.assign(**{option: results[option].map(str) for option in options})
    baseline = baseline or results["variant"].iloc[0]
    # A table of another tool's runs has no options to tell its cells apart.
    keys = ["seed", *(AXES if results.duplicated(["variant", "seed", *options]).any() else options)]
    done = {name: runs.dropna(subset="test/epistemic") for name, runs in entries(results)}
    rows = []
    for name, runs in done.items():
        entry = diagnosis["variants"][name]
        row = {"variant": name, "baseline": None, "seeds": entry["seeds"]} | {c: entry[c] for c in CHECKS}
        if len(runs):
            row |= _worst(runs).to_dict() | _by_seed(runs).mean().to_dict()
            against = baseline + name.removeprefix(runs["variant"].iloc[0])
            if against != name and len(done.get(against, ())):
                row |= {"baseline": against} | _differences(runs, done[against], keys)
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.drop(columns=[name for name in table.columns[3:] if table[name].isna().all()])
