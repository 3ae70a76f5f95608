"""Draws images beside their masks and their uncertainty."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from uqhole.core.grids import resized
from uqhole.metrics.uncertainty import Scores
from uqhole.plots.style import COLOURS, house_style

MOST_SHOWN, MOST_NAMED, INCHES = 12, 20, 1.35
TITLES = {"truth": "true", "prediction": "predicted"}


class Shown(NamedTuple):
    """Holds an example's input [channels, *grid] and its maps, among which may be the ``truth``."""

    title: str
    image: Tensor
    maps: Scores


def _planes(example: Shown) -> dict[str, np.ndarray]:
    """Make each map flat. A volume shows its most uncertain slice, and a sequence is a strip."""
    names = ("truth", "prediction", "covering", "epistemic", "aleatoric")
    maps = {name: example.maps[name].float() for name in names if name in example.maps}
    grid = maps["epistemic"].shape
    if len(grid) == 1:
        return {name: values[None].numpy() for name, values in maps.items()}
    image = resized(example.image.float().cpu().reshape(-1, *example.image.shape[-len(grid) :]), grid)
    if len(grid) == 3:
        depth = maps["epistemic"].sum((1, 2)).argmax()
        image, maps = image[:, depth], {name: values[depth] for name, values in maps.items()}
    if example.image.is_floating_point():
        image = 255 * (image - image.min()) / (image.max() - image.min()).clamp(min=1e-30)
    image = (image if len(image) == 3 else image[:1].expand(3, -1, -1)).permute(1, 2, 0).round().byte()
    return {name: values.numpy() for name, values in ({"image": image} | maps).items()}


def _class_colours(count: int) -> Colormap:
    colours: list[Any] = ["#2b2b2b", *COLOURS, *matplotlib.colormaps["tab20b"](np.arange(20) * 7 % 20)]
    return ListedColormap([colours[index % len(colours)] for index in range(count)]).with_extremes(
        under="white"
    )


@house_style()
def mask_figure(examples: Sequence[Shown], classes: Sequence[Any] | None, covered: Any = None) -> Figure:
    """Draw a row of panels for one example, or a column for each of several."""
    each = [_planes(example) for example in examples]
    names = list(sorted(each, key=len)[-1])
    height, width = each[0]["epistemic"].shape
    is_row, is_strip = len(each) == 1 and height > 1, height == 1
    rows, columns = (1, len(names)) if is_row else (len(names), len(each))
    side = 4 if is_strip else 2 if is_row else INCHES
    tall = 0.5 if is_strip else side * min(max(height / width, 0.4), 2)
    figure = Figure(figsize=(side * columns + 1.3, tall * rows + (1.3 if is_row else 1)))
    panels = figure.subplots(rows, columns, squeeze=False)
    for name, line in zip(names, panels.T if is_row else panels, strict=True):
        style: dict[str, Any] = {"cmap": "gray", "norm": Normalize(0, 1)} if name == "covering" else {}
        if name in TITLES and classes:
            style = {"cmap": _class_colours(len(classes)), "norm": Normalize(-0.5, len(classes) - 0.5)}
        elif name in TITLES:
            ends = [end(planes["prediction"]) for planes in each for end in (np.nanmin, np.nanmax)]
            style = {"cmap": "viridis", "norm": Normalize(min(ends), max(ends))}
        elif name in ("epistemic", "aleatoric"):
            style = {"cmap": "magma", "norm": Normalize(0, max(planes[name].max() for planes in each) or 1)}
        for axes, planes in zip(line, each, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False)
            if name in planes:
                drawn = axes.imshow(
                    planes[name], interpolation="nearest", aspect="auto" if is_strip else 1, **style
                )
        (line[0].set_title if is_row else line[0].set_ylabel)(
            f"covering {covered}" if name == "covering" else TITLES.get(name, name)
        )
        if style.get("cmap") in ("magma", "viridis"):
            bar = line[-1].inset_axes(
                (0.1, -0.1, 0.8, 0.05) if is_row else (1.03, 0.1, 0.015 if is_strip else 0.06, 0.8)
            )
            figure.colorbar(drawn, bar, orientation="horizontal" if is_row else "vertical")
    for axes, example in zip(panels[0], () if is_row else examples, strict=False):
        axes.set_title(example.title, fontsize=8)
    if classes and len(classes) <= MOST_NAMED:
        colours = _class_colours(len(classes))
        patches = [Patch(color=colours(index)) for index in range(len(classes))]
        labels = list(map(str, classes))
        if any((planes[name] < 0).any() for planes in each for name in TITLES if name in planes):
            patches, labels = [*patches, Patch(facecolor="white", edgecolor="grey")], [*labels, "no label"]
        figure.legend(patches, labels, loc="outside lower center", ncols=min(len(labels), 6))
    return figure
