"""Draws what deferring rows, and choosing labels, gain."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uqhole.plots.style import house_style, single_axes


@house_style()
def trade_off(curve: list[list[float]], max_error: float, automated: float) -> Figure:
    figure, axes = single_axes(
        (5.2, 3.0), xlim=(0, 1), xlabel="rows that are answered", ylabel="answers that are wrong"
    )
    axes.plot([share for share, _ in curve], [error for _, error in curve], label="held-out rows")
    axes.axhline(max_error, color="black", linestyle="--", linewidth=1, label="the limit")
    axes.axvline(automated, color="C1", label="what can be promised")
    axes.set_ylim(bottom=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@house_style()
def learning_curves(runs: pd.DataFrame, measure: str) -> Figure:
    """Draw each rule's mean ``score`` by the number of ``labels``, within one standard error."""
    figure, axes = single_axes((5.2, 3.0), xlabel="labels", ylabel=measure)
    for rule, rows in runs.groupby("rule", sort=False):
        scores = rows.groupby("labels")["score"]
        mean, error = scores.mean(), scores.sem()
        axes.plot(mean, "o-", label=rule)
        axes.fill_between(mean.index, mean - error, mean + error, alpha=0.2)
    axes.legend()
    return figure
