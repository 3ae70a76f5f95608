"""Draws a diagnosis as heatmaps over training size and model size."""

import textwrap
from typing import Any

import numpy as np

from uqhole.metrics.verdicts.checks import MOST_OVERCONFIDENCE
from uqhole.plots.heatmaps import Heatmap, heatmap_figure
from uqhole.studies.report.page import Exhibit, file_stems
from uqhole.studies.sweep.reference import CORRELATION, RATIO

Entries = dict[str, dict[str, Any]]


def wrapped(name: str) -> str:
    return textwrap.fill(name, 36, max_lines=3, placeholder="…")


def _panel(name: str, entry: dict[str, Any], metric: str, faults: list[dict[str, Any]]) -> Heatmap:
    sizes = sorted({cell["train_size"] for cell in entry["cells"]})
    models = [model["parameters"] for model in entry["models"]]

    def position(cell: dict[str, Any]) -> tuple[int, int]:
        return sizes.index(cell["train_size"]), models.index(cell["parameters"])

    values = np.full((len(sizes), len(models)), np.nan)
    for cell in entry["cells"]:
        values[position(cell)] = cell.get(metric)
    options = [option.rpartition(".")[2] for option in entry["models"][0]["options"]]
    labels = [" / ".join(v.strip("[]") for v in model["options"].values()) for model in entry["models"]]
    counted = all(label.endswith(" parameters") for label in entry["labels"].values())
    named = bool(options) and (max(map(len, labels)) <= 20 or not counted)
    labels = labels if named else [f"{count:,}" for count in models]
    exact = {cell["train_size"]: cell[metric] for cell in entry.get("reference", ()) if metric in cell}
    if exact:
        values = np.column_stack([values, [exact.get(size, np.nan) for size in sizes]])
        labels.append("∞")
    return Heatmap(
        wrapped(name),
        values,
        [f"{size:,}" for size in sizes],
        labels,
        f"Model size ({' / '.join(options) if named else 'parameters'})".removesuffix(" (size)"),
        {position(cell) for cell in faults},
        {position(cell) for cell in entry["not_learnt"]},
    )


def heatmaps(entries: Entries, only: tuple[str, ...] = ("",)) -> list[Exhibit]:
    """Draw each metric that some cell has, and whose file's name begins in one of the ways in ``only``."""
    exhibits = []

    def draw(stem: str, title: str, caption: str, metric: str, checks: Any = (), **scale: Any) -> None:
        """Add one metric's figure, and mark the cells that fail the ``checks`` on it."""
        panels = []
        for name, entry in entries.items() if stem.startswith(only) else ():
            faults = [cell for check in checks for cell in entry["offending"][check]]
            panels.append(
                _panel(name, entry, metric, [f for f in faults if f.get("metric", metric) == metric])
            )
        if filled := [panel for panel in panels if np.isfinite(panel.values).any()]:
            quantity = textwrap.fill(title.partition(". ")[2] or title, 30)
            figure = heatmap_figure(filled if "ood/" in metric else panels, quantity, **scale)
            exhibits.append(Exhibit(stem, title, caption, figure))

    draw(
        "epistemic",
        "Figure 2. Epistemic uncertainty",
        "The test set's mean. It should fall upwards and rise to the right; the hole is at the bottom right.",
        "test/epistemic",
        ("data", "size"),
        logarithmic=True,
    )
    draw(
        "overconfidence",
        "Overconfidence",
        "How far more data moved the predictions, over how far the uncertainty said it could. Exact Bayes "
        "stays under 1, and red, above 2, breaks the promise. The largest training set has nothing after it.",
        "test/overconfidence",
        ("promise",),
        limit=MOST_OVERCONFIDENCE,
    )
    caption = "Epistemic uncertainty over that of the reference, the ∞ column of the other figures."
    draw("exact_ratio", "Ratio to the reference", caption, RATIO, centre=1)
    caption = "Whether the same test inputs are the uncertain ones as for the reference (Spearman)."
    title = "Rank correlation with the reference"
    draw("exact_correlation", title, caption, CORRELATION, centre=0)
    draw("accuracy", "Figure 3. Accuracy", "On the test set.", "test/accuracy")
    draw("dice", "Figure 3. Dice score", "The mean over the test images.", "test/dice")
    draw("rmse", "Figure 3. RMSE", "On the test set. Lower is better.", "test/rmse")
    keys = [key for entry in entries.values() for cell in entry["cells"] for key in cell]
    ood_sets = dict.fromkeys(key.split("/")[1] for key in keys if key.startswith("ood/"))
    for name, stem in file_stems(ood_sets).items():
        draw(
            f"gap_{stem}",
            f"Figure 4. OOD gap, {name}",
            "Mean epistemic uncertainty on the OOD set, less that on the test set. Red is the wrong sign.",
            f"ood/{name}/gap",
            centre=0,
        )
        draw(
            f"auroc_{stem}",
            f"Figure 5. OOD AUROC of the epistemic uncertainty, {name}",
            "How well epistemic uncertainty picks out the OOD set. Red is worse than chance.",
            f"ood/{name}/auroc",
            ("ood",),
            centre=0.5,
        )
    caption = "How well epistemic uncertainty picks out wrong predictions. Red is worse than chance."
    draw(
        "error_auroc",
        "Error AUROC of the epistemic uncertainty",
        caption,
        "test/error_auroc",
        ("errors",),
        centre=0.5,
    )
    for part in ("aleatoric", "total"):
        draw(part, f"{part.title()} uncertainty", "The mean on the test set.", f"test/{part}")
    return exhibits
