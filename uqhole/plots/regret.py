"""Draws the figures of a BO study. An estimate is a mapping of ``value``, ``low`` and ``high``."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uqhole.plots.style import COLOURS, house_style, panel_grid, plain_log_ticks

Band = Mapping[str, Any]
Colours = Mapping[str, str]
SMALL_REGRET = 0.01  # regret is often exactly 0, so its axis is linear below this


def colours_of(surrogates: Sequence[str]) -> Colours:
    models = [name for name in surrogates if name != "random"]
    return {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(models)} | {"random": "0.45"}


def _arrays(estimate: Band) -> list[np.ndarray]:
    return [np.array(estimate[key], dtype=float) for key in ("value", "low", "high")]


def _band(axes: Axes, x: Sequence[float], estimate: Band, colour: str, **style: Any) -> None:
    value, low, high = _arrays(estimate)
    axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
    axes.plot(x, value, color=colour, **style)


def _gathered(estimates: Sequence[Band]) -> Band:
    return {key: [estimate[key] for estimate in estimates] for key in ("value", "low", "high")}


def _regret_axis(axes: Axes, label: str) -> None:
    axes.set_yscale("symlog", linthresh=SMALL_REGRET, linscale=0.5)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(ylabel=label, ylim=(-SMALL_REGRET / 20, max(1.5 * axes.dataLim.y1, SMALL_REGRET)))


def _legend(figure: Figure, names: Sequence[str], colours: Colours) -> None:
    lines = [Line2D([], [], color=colours[name], linewidth=2) for name in names]
    figure.legend(lines, [textwrap.fill(name, 24) for name in names], loc="outside right upper")


@house_style()
def curves_figure(
    regret: Mapping[str, Band], calibration: Mapping[str, Band], levels: list[float], colours: Colours
) -> Figure:
    figure, panels = panel_grid(2 if calibration else 1, (4, 3.3), 2)
    for name, curve in regret.items():
        _band(panels[0], range(len(curve["value"])), curve, colours[name])
    panels[0].set_xlabel("Step")
    _regret_axis(panels[0], "Regret")
    for axes in panels[1:]:
        axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
        axes.set(xlabel="Level p", ylabel="Share of targets below the p-quantile")
        for name, curve in calibration.items():
            _band(axes, levels, curve, colours[name])
    _legend(figure, list(regret), colours)
    return figure


@house_style()
def scatter_figure(runs: pd.DataFrame, colours: Colours) -> Figure:
    """Draw each run's instant regret against its calibration error: pooled, then by surrogate."""
    groups = {str(name): rows for name, rows in runs.groupby("surrogate", sort=False)}
    figure, panels = panel_grid(len(groups) + 1, (3, 2.6), 3)
    for axes, (name, rows) in zip(panels, [("pooled", runs), *groups.items()], strict=True):
        shades = rows["surrogate"].map(colours).tolist()
        axes.scatter(rows["calibration_error"], rows["instant_regret"], s=12, c=shades, alpha=0.7)
        axes.update_datalim(runs[["calibration_error", "instant_regret"]].to_numpy())
        axes.axvline(runs["expected_error"].mean(), color="0.3", linestyle=":")
        axes.set(title=textwrap.fill(name, 30), xscale="log", xlabel="Calibration error")
        _regret_axis(axes, "Instant regret")
        plain_log_ticks(axes.xaxis)
    return figure


@house_style()
def scales_figure(rows: Mapping[str, list[dict[str, Any]]], colours: Colours) -> Figure:
    """Draw regret and calibration against σ's scale, from each surrogate's rows in order of scale."""
    figure, (regret, error, both) = panel_grid(3, (3.3, 3.2), 3)
    for name, series in rows.items():
        scales = [row["scale"] for row in series]
        regrets, errors = (_gathered([r[k] for r in series]) for k in ("instant_regret", "calibration_error"))
        _band(regret, scales, regrets, colours[name], marker=".")
        _band(error, scales, errors, colours[name], marker=".")
        for scale, x, y in zip(scales, _arrays(errors)[0], regrets["value"], strict=True):
            both.plot(x, y, "v" if scale < 1 else "^" if scale > 1 else "o", color=colours[name])
    floors = [row["expected_error"] for series in rows.values() for row in series if row["expected_error"]]
    error.axhline(floors[0], color="0.3", linestyle=":")
    both.axvline(floors[0], color="0.3", linestyle=":")
    regret.set(xscale="log", xlabel="c")
    error.set(xscale="log", xlabel="c", ylabel="Calibration error")
    both.set_xlabel("Calibration error")
    for axes in (regret, both):
        _regret_axis(axes, "Instant regret")
    plain_log_ticks(regret.xaxis, error.xaxis)
    _legend(figure, list(rows), colours)
    return figure


@house_style()
def effects_figure(rows: list[dict[str, Any]], intervention: str, colours: Colours) -> Figure:
    """Draw the paired change that an intervention makes, with a line for each of the table's rows."""
    figure = Figure(figsize=(9, 0.9 + 0.28 * len(rows)))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, key in zip(panels, ("instant_regret", "total_regret", "calibration_error"), strict=True):
        axes.axvline(0, color="0.6", linewidth=1)
        for height, row in enumerate(rows):
            value, low, high = _arrays(row["effects"][intervention][key])
            axes.plot([low, high], [height, height], color=colours[row["surrogate"]])
            axes.plot(value, height, "o", color=colours[row["surrogate"]])
        axes.set_xlabel(f"Change in {key.replace('_', ' ')}")
        axes.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(range(len(rows)), [textwrap.shorten(row["label"], 50) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure
