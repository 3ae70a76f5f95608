"""Draws calibration curves, and their sampling noise."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqhole.plots.curves import unit_square
from uqhole.plots.style import house_style, plain_log_ticks, single_axes


@house_style()
def curve_figure(curve: pd.DataFrame) -> Figure:
    figure, axes = unit_square("Level p", "Share of targets below the p-quantile")
    axes.fill_between(curve["level"], curve["low"], curve["high"], color="0.85", label="perfect model")
    axes.plot(curve["level"], curve["observed"], marker=".", label="observed")
    axes.legend(loc="best")
    return figure


@house_style()
def small_samples_figure(levels: list[float], models: list[dict[str, Any]]) -> Figure:
    """Draw a row for each model: its density and distribution function, then its curve at each size."""
    y = np.linspace(-4.5, 4.5, 500)
    from scipy.stats import norm  # slow to import

    figure = Figure(figsize=(9, 1.45 * len(models)))
    rows = figure.subplots(len(models), len(models[0]["curves"]) + 1, sharex="col", sharey=True)
    for model, (first, *others) in zip(models, rows, strict=True):
        for name, law, colour in (("truth", norm(), "C0"), ("model", norm(model["mean"], model["std"]), "k")):
            first.plot(y, law.pdf(y), color=colour, label=name)
            first.plot(y, law.cdf(y), color=colour, linestyle=":")
        first.set(ylabel=f"μ = {model['mean']:g}, σ = {model['std']:g}", ylim=(-0.05, 1.05))
        for axes, curve in zip(others, model["curves"], strict=True):
            mean, std = np.array(curve["mean"]), np.array(curve["std"])
            axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
            axes.fill_between(levels, mean - 2 * std, mean + 2 * std, color="C1", alpha=0.3, linewidth=0)
            axes.plot(levels, mean, color="C1")
    rows[0, 0].legend(loc="upper left", handlelength=1)
    rows[-1, 0].set_xlabel("y")
    for top, bottom, curve in zip(rows[0, 1:], rows[-1, 1:], models[0]["curves"], strict=True):
        top.set_title(f"N = {curve['size']}")
        bottom.set_xlabel("Level p")
    return figure


@house_style()
def decay_figure(sizes: list[int], largest_std: list[float], bound: list[float]) -> Figure:
    figure, axes = single_axes((4.4, 3.4))
    axes.plot(sizes, largest_std, marker="o", label="simulated")
    axes.plot(sizes, bound, color="k", linestyle="--", label="1 / (2√N)")
    axes.set(xscale="log", yscale="log", xlabel="Sample size N", ylabel="Largest standard deviation")
    plain_log_ticks(axes.xaxis, axes.yaxis)
    axes.legend()
    return figure
