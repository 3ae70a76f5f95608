"""Colours that the colour-blind can tell apart, and the settings that all figures share."""

import math
from contextlib import AbstractContextManager

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

# Okabe and Ito's palette.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"]


def house_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a user's name may hold dollar signs
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "font.size": 9,
            "legend.frameon": False,
        }
    )


def panel_grid(count: int, size: tuple[float, float], most_across: int) -> tuple[Figure, list[Axes]]:
    """A figure with ``count`` panels, each of about ``size`` inches, in rows."""
    down = math.ceil(count / most_across)
    across = math.ceil(count / down)
    figure = Figure(figsize=(size[0] * across + 0.7, size[1] * down))
    return figure, [figure.add_subplot(down, across, n + 1) for n in range(count)]


def plain_log_ticks(*logarithmic: Axis) -> None:
    """Matplotlib's own labels are formulas, which the house style would show as their source."""
    for axis in logarithmic:
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
