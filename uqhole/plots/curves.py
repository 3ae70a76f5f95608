"""Draws the figures of one run."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from uqhole.metrics.calibration import reliability
from uqhole.metrics.ranking import risk_coverage, roc_curve
from uqhole.plots.style import house_style, single_axes


def unit_square(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = single_axes((3.6, 3.4))
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes


@house_style()
def roc_figure(familiar: Tensor, unfamiliar: Mapping[str, Tensor]) -> Figure:
    """Draw the ROC curve of each OOD set's scores against the test set's."""
    figure, axes = unit_square("Share of test examples flagged", "Share of OOD examples flagged")
    lines = [
        axes.plot(*roc_curve(familiar, scores), color=f"C{n}")[0]
        for n, scores in enumerate(unfamiliar.values(), start=1)
    ]
    axes.legend(lines, list(unfamiliar), loc="lower right")
    return figure


@house_style()
def reliability_figure(confidence: Tensor, correct: Tensor) -> Figure:
    """Draw accuracy against confidence. A dot's area grows with its bin's share of the examples."""
    mean_confidence, accuracy, share = reliability(confidence, correct)
    figure, axes = unit_square("Confidence", "Accuracy")
    axes.plot(mean_confidence, accuracy, color="C0", linewidth=1)
    axes.scatter(mean_confidence, accuracy, s=6 + 200 * share, color="C0", clip_on=False)
    return figure


@house_style()
def risk_coverage_figure(rankings: Mapping[str, Tensor], losses: Tensor, risk: str) -> Figure:
    """Draw the mean loss of the examples that each uncertainty would keep."""
    figure, axes = single_axes((4.2, 3.4))
    axes.axhline(losses.double().mean().item(), color="0.6", linestyle="--", linewidth=1)
    for name, uncertainty in rankings.items():
        axes.plot(*risk_coverage(uncertainty, losses), label=name)
    axes.set(xlabel="Share of examples kept", ylabel=risk, xlim=(0, 1), ylim=(0, None))
    axes.legend(title="Ranked by")
    return figure


@house_style()
def histogram_figure(epistemic: Mapping[str, Tensor]) -> Figure:
    """Draw the spread of epistemic uncertainty in each set."""
    edges = np.histogram_bin_edges(np.concatenate(list(epistemic.values())), bins=40)
    figure, axes = single_axes((4.2, 3.4))
    steps = [axes.stairs(np.histogram(v, edges)[0] / len(v), edges) for v in epistemic.values()]
    axes.set(xlabel="Epistemic uncertainty", ylabel="Share of the set")
    axes.legend(steps, list(epistemic))
    return figure


def run_figures(sets: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Figure]:
    """Draw whichever of the four figures the scored sets allow."""
    epistemic = {name: scores["epistemic"] for name, scores in sets.items()}
    (_, first), *others = sets.items()
    defined = bool(first["epistemic"].isfinite().all())
    figures = {"histogram": histogram_figure(epistemic)} if defined else {}
    if others and defined:
        figures["roc"] = roc_figure(first["epistemic"], {name: epistemic[name] for name, _ in others})
    if "correct" in first:
        figures["reliability"] = reliability_figure(first["confidence"], first["correct"])
    rankings = {name: first[name] for name in ("epistemic", "total")}
    if defined and "quality" in first and "error" in first:
        known = ~first["error"].isnan()
        rankings = {
            name: values[known] for name, values in (rankings | {"quality": -first["quality"]}).items()
        }
        figures["risk_coverage"] = risk_coverage_figure(rankings, first["error"][known], "1 − true quality")
    elif defined and "error" in first:
        figures["risk_coverage"] = risk_coverage_figure(rankings, first["error"], "Mean absolute error")
    elif defined and "correct" in first:
        figures["risk_coverage"] = risk_coverage_figure(rankings, ~first["correct"], "Error rate")
    return figures
