"""Reads a table of runs as grids over data size and model size."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd

from uqhole.errors import listed, require


def grid_options(results: pd.DataFrame) -> list[str]:
    return [c for c in results.columns if re.match(r"(model|data|trainer)(\.|$)", str(c))]


def with_size_axis(results: pd.DataFrame, option: str, order: Iterable[object] | None = None) -> pd.DataFrame:
    """Mark this option as the table's model size. ``order`` has its values, smallest first.

    By default numbers are in rising order, and other values as they first appear.
    """
    require(option in results, f"size_axis is {option!r}, but the table has only {listed(results.columns)}.")
    values = results[option]
    if order is None:
        numbers = pd.to_numeric(values, errors="coerce")
        order = values.iloc[numbers.fillna(float("inf")).to_numpy().argsort(kind="stable")].unique()
    ranks = {str(value): rank for rank, value in enumerate(order, start=1)}
    return results.assign(size_axis=option, size_rank=values.map(str).map(ranks))


def size_axis_of(results: pd.DataFrame) -> str | None:
    return str(results["size_axis"].iloc[0]) if {"size_axis", "size_rank"} <= set(results) else None


def model_axes(results: pd.DataFrame) -> list[str]:
    """Find the size axis, or else the backbone's options that alone change the parameter count."""
    if axis := size_axis_of(results):
        return [axis]
    options = grid_options(results)
    axes = []
    for option in (option for option in options if option.startswith("model.backbone")):
        rest = ["variant", *(other for other in options if other != option)]
        if results.groupby(rest, dropna=False)["parameters"].nunique().max() > 1:
            axes.append(option)
    return axes


def further_options(results: pd.DataFrame) -> list[str]:
    """List the grid's options that are neither data size nor model size."""
    sizes = ("data.train_size", *model_axes(results))
    counts = results.groupby("variant")[grid_options(results)].nunique(dropna=False).max()
    return [o for o in grid_options(results) if o not in sizes and counts[o] > 1]


def _common_sizes(results: pd.DataFrame) -> pd.Series:
    """Give the seeds of each cell one training size, which is their median.

    Without the option that set it, a seed's smallest size goes with the others' smallest, and so on. If the
    seeds have not equally many, there is no telling, and the sizes stay.
    """
    cell, sizes = [results[name] for name in ("variant", *grid_options(results))], results["train_size"]
    rank = sizes.groupby([*cell, results["seed"]], dropna=False).rank(method="dense")
    count = rank.groupby([*cell, results["seed"]], dropna=False).transform("max")
    alike = count.groupby(cell, dropna=False).transform("nunique") == 1
    medians = sizes.groupby([*cell, rank], dropna=False).transform("median")
    return medians.where(alike, sizes).round().astype(int)


def entries(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each variant's runs, split by each further option. A size's rank stands for ``parameters``."""
    if {"cell", "steps"} <= set(results):  # a sweep's, where a split by group gives each seed its own size
        results = results.assign(train_size=_common_sizes(results))
    further = further_options(results)
    if size_axis_of(results):
        results = results.assign(parameters=results["size_rank"])
    for (variant, *values), runs in results.groupby(["variant", *further], sort=False, dropna=False):
        yield ", ".join([str(variant), *(f"{o}={v}" for o, v in zip(further, values, strict=True))]), runs


def model_labels(runs: pd.DataFrame) -> dict[int, str]:
    """Name each of an entry's model sizes."""
    axis, models = size_axis_of(runs), runs.drop_duplicates("parameters").to_dict("records")
    return {
        int(m["parameters"]): f"{axis} = {m[axis]}" if axis else f"{int(m['parameters']):,} parameters"
        for m in models
    }
