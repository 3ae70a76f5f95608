"""Draws how a model tells unfamiliar rows from familiar ones, and its coverage over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uqhole.plots.style import COLOURS, house_style, plain_log_ticks, single_axes


@house_style()
def uncertainty_by_set(
    sets: dict[str, np.ndarray], threshold: float | None, measure: str = "epistemic"
) -> Figure:
    """Draw a histogram of each set's ``epistemic`` or ``novelty``. The first set is the familiar one."""
    everything = np.concatenate([*sets.values(), [threshold or 0]])
    low, high = np.quantile(everything[everything > 0], [0.01, 1]) if (everything > 0).any() else (1e-9, 1)
    edges = np.geomspace(max(low, high * 1e-6) / 1.05, high * 1.05, 36)
    label = "epistemic uncertainty" if measure == "epistemic" else measure
    figure, axes = single_axes((6.4, 2.8), xscale="log", xlabel=label, ylabel="share of the set")
    for index, (name, values) in enumerate(sets.items()):
        shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
        fill, alpha, colour = index == 0, 0.45 if index == 0 else 1, COLOURS[index % len(COLOURS)]
        axes.stairs(shares, edges, fill=fill, alpha=alpha, color=colour, linewidth=1.6, label=name)
    if threshold:
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="flagged from here")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    plain_log_ticks(axes.xaxis)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@house_style()
def coverage_over_time(periods: list[dict[str, Any]], promised: float) -> Figure:
    figure, axes = single_axes((6.4, 2.8), ylim=(0, 1.03), xlabel="start of the period")
    for name, label in (("coverage", "covered"), ("flagged", "flagged")):
        axes.plot([period[name] for period in periods], "o-", label=label)
    axes.axhline(promised, color="black", linestyle="--", linewidth=1, label="promised coverage")
    starts = [period["start"][:16].replace(" ", "\n") for period in periods]
    axes.set_xticks(range(len(periods)), starts, fontsize=7)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
