"""Draws box plots of epistemic uncertainty by training size."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from uqhole.plots.style import COLOURS, house_style, panel_grid

_FIELDS = {"q05": "whislo", "q25": "q1", "q50": "med", "q75": "q3", "q95": "whishi"}
_THIN: dict[str, Any] = {"linewidth": 0.6}
_STYLE: dict[str, Any] = {
    "patch_artist": True,
    "showfliers": False,
    "showmeans": True,
    "manage_ticks": False,
    "whiskerprops": _THIN,
    "capprops": _THIN,
    "medianprops": {"color": "black"},
    "meanprops": {"marker": "o", "markersize": 3, "markerfacecolor": "white", "markeredgecolor": "k"},
}


@house_style()
def box_figure(panels: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw a panel for each table, whose rows have ``train_size``, ``group``, ``mean`` and quantiles."""
    groups = list(dict.fromkeys(group for table in panels.values() for group in table["group"]))
    colours = {group: COLOURS[n % len(COLOURS)] for n, group in enumerate(groups)}
    most = max(table["train_size"].nunique() for table in panels.values())
    step = 0.8 / len(groups)
    figure, grid = panel_grid(len(panels), (min(max(0.17 * most * len(groups), 3) + 0.8, 12), 3.2), 2)
    for axes, (title, table) in zip(grid, panels.items(), strict=True):
        sizes = sorted(set(table["train_size"]))
        for group, rows in table.groupby("group"):
            offset = step * (groups.index(group) + 0.5) - 0.4
            positions = [sizes.index(size) + offset for size in rows["train_size"]]
            boxes, paint = (
                rows.rename(columns=_FIELDS).to_dict("records"),
                {"facecolor": colours[group], **_THIN},
            )
            axes.bxp(boxes, positions, widths=0.8 * step, boxprops=paint, **_STYLE)
        axes.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
        axes.set(title=title, xlabel="Training examples", ylabel="Epistemic uncertainty")
        if axes is not grid[0]:
            axes.sharey(grid[0])
    grid[0].set_ylim(0, 1.05 * max(table[["q95", "mean"]].max().max() for table in panels.values()) or 1)
    key = [Patch(facecolor=colour, edgecolor="black", linewidth=0.6) for colour in colours.values()]
    figure.legend(key, groups, loc="outside lower center", ncols=4 if len(panels) > 1 else 2)
    return figure
