"""Draws error, coverage and flags in each slice of a test set."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uqhole.metrics.flags import FLAGGED_SHARE
from uqhole.plots.style import house_style

MOST_SLICES, MOST_TARGETS, LONGEST_NAME = 15, 4, 28


@house_style()
def slice_bars(slices: pd.DataFrame, has_classes: bool, coverage: float | None) -> Figure:
    """Draw a row of panels for each target, with a line at the ``coverage`` that was aimed at."""
    targets = list(slices.index.unique("target")) if slices.index.nlevels > 1 else []
    tables = {name: slices.loc[name] for name in targets[:MOST_TARGETS]} or {"": slices}
    titles = {
        "error": "wrong" if has_classes else "mean absolute error",
        "coverage": "covered",
        "flagged": "flagged",
    }
    shown = [name for name in titles if slices[name].notna().any()]
    height = sum(0.6 + 0.22 * min(len(table), MOST_SLICES) for table in tables.values())
    figure = Figure(figsize=(1.8 + 1.8 * len(shown), height + 0.1))
    panels = figure.subplots(len(tables), len(shown), sharey="row", squeeze=False)
    aims = {"coverage": coverage, "flagged": FLAGGED_SHARE}
    for row, (target, whole) in zip(panels, tables.items(), strict=True):
        table = whole.nlargest(MOST_SLICES, "error") if len(whole) > MOST_SLICES else whole
        for axes, name in zip(row, shown, strict=True):
            _bars(axes, table[name], aims.get(name), is_share=has_classes or name != "error")
            axes.set_title(titles[name])
        names = [f"{_short(name)} ({rows:,})" for name, rows in table["rows"].items()]
        row[0].set_yticks(range(len(table)), names)
        row[0].set_ylim(len(table) - 0.5, -0.5)
        row[0].set_ylabel(_short(target) or ("class" if has_classes else "prediction"))
    return figure


def _short(name: object) -> str:
    return text if len(text := str(name)) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"


def _bars(axes: Axes, values: pd.Series, aim: float | None, is_share: bool) -> None:
    colour = {"error": "C5", "coverage": "C0", "flagged": "C1"}[str(values.name)]
    bars = axes.barh(range(len(values)), values, height=0.7, color=colour, alpha=0.85)
    labels = [f"{value:.0%}" if is_share else f"{float(f'{value:.3g}'):,g}" for value in values]
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axes.bar_label(bars, labels, padding=3, fontsize=8, bbox=backing)
    if aim:
        axes.axvline(aim, color="black", linestyle="--", linewidth=1)
    largest = 1 if values.name == "coverage" else max(values.max(), 0.1 if is_share else 1e-300)
    axes.set_xlim(0, 1.3 * largest)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    if is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
