import numpy as np
import pytest

from uqhole.plots.heatmaps import Heatmap, heatmap_figure


def panel(values, **marks):
    return Heatmap("title", np.array(values), ["50", "200"], ["small", "large"], "Model", **marks)


def test_few_examples_are_at_the_bottom_and_large_models_on_the_right():
    figure = heatmap_figure(
        [panel([[0.1, 0.2], [0.3, np.nan]], offending=[(0, 1)], not_learnt=[(0, 0)])], "q"
    )
    axes = figure.axes[0]
    assert not (axes.xaxis_inverted() or axes.yaxis_inverted())
    assert [label.get_text() for label in axes.get_yticklabels()] == ["50", "200"]
    texts = {text.get_position(): text.get_text() for text in axes.texts}
    assert texts == {(0, 0): "0.100*", (1, 0): "0.200", (0, 1): "0.300", (1, 1): "none"}
    assert axes.lines[0].get_xydata().round().tolist() == [[1, 0]]


def test_panels_share_one_scale_that_is_blue_above_its_centre():
    figure = heatmap_figure([panel([[0.4, 0.5], [0.5, 0.5]]), panel([[0.9] * 2] * 2)], "AUROC", centre=0.5)
    meshes = [axes.collections[0] for axes in figure.axes[:2]]
    assert [limit for mesh in meshes for limit in mesh.get_clim()] == pytest.approx([0.1, 0.9] * 2)
    red, _, blue, _ = meshes[0].to_rgba(0.9)
    assert blue > red
