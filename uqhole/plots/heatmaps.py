"""Draws annotated heatmaps over model size and data size, side by side on one scale."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from uqhole.plots.style import house_style, panel_grid

MOST_ANNOTATED = 20  # rows or columns
_MARK: dict[str, Any] = {
    "marker": "X",
    "markersize": 6.5,
    "color": "black",
    "markeredgecolor": "white",
    "markeredgewidth": 0.6,
    "linestyle": "",
}


@dataclass(frozen=True)
class Heatmap:
    """Holds ``values`` [training sizes, models], NaN where there is none, and (row, column) marks."""

    title: str
    values: np.ndarray
    rows: Sequence[str]
    columns: Sequence[str]
    columns_name: str
    offending: Collection[tuple[int, int]] = ()
    not_learnt: Collection[tuple[int, int]] = ()


def _scale(
    panels: Sequence[Heatmap], centre: float | None, logarithmic: bool, limit: float | None
) -> ScalarMappable:
    values = np.concatenate([panel.values.ravel() for panel in panels])
    low, high = np.nanmin(values), np.nanmax(values)
    if limit is not None:
        reach = min(max(high / limit, 4), 50)
        ratios = LogNorm(limit / reach, limit * reach, clip=True)
        return ScalarMappable(ratios, colormaps["RdBu_r"].with_extremes(bad="0.85"))
    if centre is not None:
        norm: Normalize = CenteredNorm(centre, max(high - centre, centre - low, 1e-9))
    elif logarithmic and high > 10 * low > 0:
        norm = LogNorm(low, high)
    else:
        norm = Normalize(low, max(high, low + 1e-9))
    return ScalarMappable(norm, colormaps["viridis" if centre is None else "RdBu"].with_extremes(bad="0.85"))


def _number(value: float) -> str:
    forms = {1e5: ".1e", 100: ".0f", 10: ".1f", 0.01: ".3f", 1e-4: ".4f"}  # from each size up
    form = next((form for least, form in forms.items() if abs(value) >= least), ".0e" if value else ".3f")
    return format(value, form).replace("-", "−")


def _draw(axes: Axes, panel: Heatmap, scale: ScalarMappable) -> None:
    height, width = panel.values.shape
    edges = (np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5)
    axes.pcolormesh(*edges, panel.values, cmap=scale.cmap).set_norm(scale.norm)
    for axis, labels in ((axes.xaxis, panel.columns), (axes.yaxis, panel.rows)):
        every = -(-len(labels) // MOST_ANNOTATED)
        axis.set_ticks(range(0, len(labels), every), labels[::every])
    if max(map(len, panel.columns)) > 9:
        axes.tick_params("x", labelrotation=30)
    axes.set(title=panel.title, xlabel=panel.columns_name, ylabel="Training examples")
    axes.tick_params(length=0, labelsize=8)
    axes.spines[:].set_visible(False)
    for row, column in panel.offending:
        axes.plot(column + 0.38, row + 0.3, **_MARK)
    if max(height, width) > MOST_ANNOTATED:
        return
    for (row, column), value in np.ndenumerate(panel.values):
        mark = "*" if (row, column) in panel.not_learnt else ""
        red, green, blue, _ = scale.cmap(scale.norm(value)) if np.isfinite(value) else (1, 1, 1, 1)
        text = _number(value) + mark if np.isfinite(value) else "none"
        colour = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
        axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour, in_layout=False)


@house_style()
def heatmap_figure(
    panels: Sequence[Heatmap],
    quantity: str,
    centre: float | None = None,
    logarithmic: bool = False,
    limit: float | None = None,
) -> Figure:
    """Draw heatmaps with small data at the bottom and large models on the right, where the hole is.

    With a ``centre``, values above it are blue and values below it red. With a ``limit`` they are
    ratios, and red above it.
    """
    scale = _scale(panels, centre, logarithmic, limit)
    height, width = np.minimum(np.max([panel.values.shape for panel in panels], axis=0), MOST_ANNOTATED)
    figure, grid = panel_grid(len(panels), (max(0.66 * width, 1.6) + 0.9, max(0.4 * height, 1.2) + 1.1), 3)
    for axes, panel in zip(grid, panels, strict=True):
        _draw(axes, panel, scale)
    bar = figure.colorbar(scale, ax=grid, label=quantity, fraction=0.05, pad=0.02, format="%g")
    if isinstance(scale.norm, LogNorm):
        bar.ax.yaxis.set_minor_formatter(ticker.NullFormatter())
        bar.locator = ticker.LogLocator(subs=(1, 3))
    key: list[Artist] = []
    if any(panel.offending for panel in panels):
        key.append(Line2D([], [], label="violates an expectation", **_MARK))
    if any(panel.not_learnt for panel in panels):
        key.append(Patch(label="* not learnt", visible=False))
    if key:
        figure.legend(handles=key, loc="outside lower center", ncols=2, fontsize=8)
    return figure
