"""Gives a verdict on each variant in a table of runs."""

import itertools
import math
from typing import Any

import pandas as pd

from uqhole.errors import require
from uqhole.metrics.verdicts.checks import AXES, TOLERANCE, Grid, Place, as_dict, cell_means, lines
from uqhole.metrics.verdicts.findings import ALL_FAILED, caveats, finding, total_finds_errors_better
from uqhole.studies.sweep.grid import (
    entries,
    further_options,
    grid_options,
    model_axes,
    model_labels,
    size_axis_of,
    with_size_axis,
)
from uqhole.studies.sweep.reference import against_reference
from uqhole.studies.sweep.remedies import remedies_for


def _share_moving(epistemic: dict[Place, float], along: str) -> float | None:
    """Return the share of neighbouring cells where uncertainty falls with data, or rises with size."""
    sign = -1 if along == "train_size" else 1
    pairs = [pair for line in lines(epistemic, along) for pair in itertools.pairwise(line)]
    return sum(sign * (epistemic[b] - epistemic[a]) > 0 for a, b in pairs) / len(pairs) if pairs else None


def end_to_end(runs: pd.DataFrame, along: str) -> pd.Series:
    """Divide the seeds' mean epistemic uncertainty at each line's far end by that at its near end."""
    across = next(axis for axis in AXES if axis != along)
    ends = runs.groupby(AXES)["test/epistemic"].mean().dropna().groupby(level=across)
    return (ends.last() / ends.first().where(ends.first() > 0))[ends.size() > 1].dropna()


def retention(runs: pd.DataFrame) -> float:
    """Divide the largest model's epistemic uncertainty by the smallest's, in the worst row; or NaN."""
    return float(end_to_end(runs, "parameters").min())


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _diagnose_entry(
    runs: pd.DataFrame, axes: list[str], tolerance: float, further: list[str], results: pd.DataFrame
) -> dict[str, Any]:
    cells, grid = cell_means(runs), Grid.of(runs, tolerance)
    epistemic: Any = cells["test/epistemic"].dropna().to_dict()
    learnt, collapsed, checks = grid.learnt, grid.collapsed, grid.checks()
    finished = runs.dropna(subset="test/epistemic")
    seeds = int(finished.groupby(AXES)["seed"].nunique().max()) if len(finished) else 0
    marked = {
        "collapsed": [as_dict(cell) for cell in epistemic if cell in collapsed],
        "not_learnt": [as_dict(cell) for cell in epistemic if cell not in learnt],
        "missing": [as_dict(cell) for cell in cells.index if cell not in epistemic],
    }
    violated = [name for name, check in checks.items() if check.verdict == "violated"]
    models, labels = runs.drop_duplicates("parameters").sort_values("parameters"), model_labels(runs)
    maybe_sizes = []
    if len(labels) == 1 and seeds:
        maybe_sizes = [option for option in further if option.startswith("model.")]
    test_noise = all(f"{metric}_se" in runs for metric in cells.columns if metric.endswith("auroc"))
    findings, means = {name: finding(name, check, labels) for name, check in checks.items()}, cells.mean()
    if better := total_finds_errors_better(
        means.get("test/error_auroc"), means.get("test/error_auroc_total")
    ):
        findings["errors"] += f" {better}"
    axes = model_axes(runs) if size_axis_of(runs) else axes  # which may differ between variants
    return {
        **{name: check.verdict for name, check in checks.items()},
        "hole": "data" in violated or "size" in violated,
        "provisional": seeds < 2,
        "seeds": seeds,
        "retention": _or_none(retention(runs)),
        "overconfidence": _or_none(cells.max().get("test/overconfidence", math.nan)),
        **against_reference(runs),
        "data_principle": _share_moving(epistemic, "train_size"),
        "size_principle": _share_moving(epistemic, "parameters"),
        "wrong_side": [name for name, check in checks.items() if check.wrong_side],
        "findings": findings if seeds else dict.fromkeys(findings, ALL_FAILED),
        "caveats": caveats(seeds, marked, maybe_sizes, test_noise),
        "deciding": {name: check.deciding for name, check in checks.items()},
        "offending": {name: check.offending for name, check in checks.items()},
        "remedies": remedies_for(violated, results),
        **marked,
        "models": [
            {
                "parameters": int(model["parameters"]),
                "label": labels[int(model["parameters"])],
                "options": {axis: str(model[axis]) for axis in axes},
            }
            for model in models.to_dict("records")
        ],
        "cells": [as_dict(cell) | row.dropna().to_dict() for cell, row in cells.iterrows()],
    }


def diagnose(
    results: pd.DataFrame, tolerance: float = TOLERANCE, size_axis: str | None = None
) -> dict[str, Any]:
    """Give the verdicts on a table with a row a run, as ``diagnosis.json`` holds them.

    Args:
        results: Needs the columns ``train_size``, ``parameters`` and ``test/epistemic``, and uses
            whichever others of a sweep's ``results.csv`` it has.
        tolerance: The share by which uncertainty may move the wrong way.
        size_axis: The column that is model size, in place of ``parameters``.
    """
    results = with_size_axis(results, size_axis) if size_axis else results
    if len(results) and size_axis_of(results):
        results = results.assign(parameters=results["size_rank"])
    needed = [*AXES, "test/epistemic"]
    absent = [column for column in needed if column not in results]
    require(not absent, f"The table lacks the columns {absent}. It needs {needed}.")
    require(0 <= tolerance < 1, f"The tolerance is a share from 0 to below 1, not {tolerance}.")
    results = results.assign(variant=results.get("variant", "base"), seed=results.get("seed", 0))
    for column in [c for c in results.columns if c in AXES or str(c).startswith(("test/", "ood/"))]:
        numbers = pd.to_numeric(results[column], errors="coerce").astype(float)
        wrong = results[column][results[column].notna() & ~numbers.abs().lt(float("inf"))]
        require(wrong.empty, f"The column {column} must hold finite numbers, but has {list(wrong[:1])}.")
        results[column] = numbers
    results = results.dropna(subset=AXES)
    require(len(results), "The table has no row with both a train_size and parameters.")
    results = results.assign(**{option: results[option].map(str) for option in grid_options(results)})
    axes, further = model_axes(results), further_options(results)
    variants = {
        name: _diagnose_entry(runs, axes, tolerance, further, results) for name, runs in entries(results)
    }
    return {"tolerance": tolerance, "size_axis": size_axis_of(results), "variants": variants}
