"""Draws how the scores change as the test set is shifted further."""

import re
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uqhole.plots.style import COLOURS, house_style

TITLES = {
    "accuracy": "Accuracy",
    "dice": "Dice score",
    "rmse": "RMSE",
    "nll": "NLL",
    "ece": "ECE",
    "coverage": "Coverage of the 95% interval",
    "conformal_coverage": "Conformal coverage",
}
MARKERS = "os^Dv"  # so that two variants with the same predictions both show
AXES = {"noise": "noise, in standard deviations", "rotation": "rotation, in degrees"}
SHIFTED = re.compile(r"ood/([a-z_]+)_(-?[\d.]+(?:e[-+]\d+)?)/nll")


@house_style()
def severity_figure(variants: Mapping[str, pd.DataFrame]) -> Figure | None:
    """Draw a row for each kind of shift, from each variant's runs. A band spans their range."""
    keys = list(
        dict.fromkeys(str(key) for runs in variants.values() for key in runs.dropna(axis=1, how="all"))
    )
    kinds: dict[str, dict[float, str]] = {}
    for found in filter(None, map(SHIFTED.fullmatch, keys)):
        kinds.setdefault(found[1], {0: "test"})[float(found[2])] = found[0].removesuffix("/nll")
    metrics = [name for name in TITLES if f"test/{name}" in keys]
    if not kinds:
        return None
    named = len(variants) > 1
    figure = Figure(
        figsize=(2.3 * len(metrics) + 2 * named, max(1.8 * len(kinds) + 0.3, 0.19 * len(variants)))
    )
    panels = figure.subplots(len(kinds), len(metrics), squeeze=False, sharey="col")
    for row, (kind, sets) in zip(panels, kinds.items(), strict=True):
        levels = sorted(sets)
        for axes, metric in zip(row, metrics, strict=True):
            for index, runs in enumerate(variants.values()):
                values = runs.reindex(columns=[f"{sets[level]}/{metric}" for level in levels]).astype(float)
                style = ("-", "--", ":")[index // len(COLOURS) % 3]
                marker = {"marker": MARKERS[index % len(MARKERS)], "markersize": 4, "fillstyle": "none"}
                (line,) = axes.plot(levels, values.mean(), style, **marker)
                axes.fill_between(
                    levels, values.min(), values.max(), color=line.get_color(), alpha=0.15, lw=0
                )
            axes.set_xlabel(AXES.get(kind, f"{kind.replace('_', ' ')}, severity"))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=kind not in AXES))
    for axes, metric in zip(panels[0], metrics, strict=True):
        axes.set_title(TITLES[metric])
    if named:
        figure.legend(panels[0, 0].lines, list(variants), loc="outside right upper")
    return figure
