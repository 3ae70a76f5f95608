"""Colours that the colour-blind can tell apart, and the settings that all figures share."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from uqhole.errors import notify

# Okabe and Ito's palette.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"]
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a user's name may hold dollar signs
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
}
# For the characters that Matplotlib's own font lacks.
WIDER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Source Han Sans", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Hiragino Sans", "PingFang SC", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


@contextmanager
def one_font_notice() -> Iterator[None]:
    """Give one notice in the place of a warning for each character that no font has."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        yield
    others = [warning for warning in caught if "missing from font" not in str(warning.message)]
    for warning in others:
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
    if len(others) < len(caught):
        notify(
            "Some characters of your names are boxes in the figures. Install a font such as Noto Sans CJK."
        )


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the settings that all figures share, to a block or to a function that it decorates."""
    installed = set(get_font_names())
    fonts = ["sans-serif", *(name for name in WIDER_FONTS if name in installed)]
    with matplotlib.rc_context(_SETTINGS | {"font.family": fonts}):
        yield


def single_axes(size: tuple[float, float], **options: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size)
    return figure, figure.add_subplot(**options)


def panel_grid(count: int, size: tuple[float, float], most_across: int) -> tuple[Figure, list[Axes]]:
    """Make a figure with ``count`` panels, each of about ``size`` inches, in rows."""
    down = math.ceil(count / most_across)
    across = math.ceil(count / down)
    figure = Figure(figsize=(size[0] * across + 0.7, size[1] * down))
    return figure, [figure.add_subplot(down, across, n + 1) for n in range(count)]


def plain_log_ticks(*logarithmic: Axis) -> None:
    """Label logarithmic axes with plain numbers, as the house style would show formulas' source."""
    for axis in logarithmic:
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
