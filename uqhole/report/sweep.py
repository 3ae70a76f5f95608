"""The report of a sweep: the verdicts, and the five figures of Fellaji and Pennerath (2024)."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imread

from uqhole.hole.checks import MOST_OVERCONFIDENCE
from uqhole.hole.reference import CORRELATION, RATIO
from uqhole.hole.remedies import gathered
from uqhole.hole.verdict import upgraded
from uqhole.plots.boxes import box_figure
from uqhole.plots.heatmaps import Panel, heatmap_figure
from uqhole.report.comparison import present_comparison
from uqhole.report.page import UNITS, Exhibit, file_stems, write_page
from uqhole.storage.files import read_csv, read_json, writing
from uqhole.storage.folders import ledger_of
from uqhole.storage.ledger import EVENTS

MOST_PANELS = 24
Entries = dict[str, dict[str, Any]]


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 36, max_lines=3, placeholder="…")


def _panel(name: str, entry: dict[str, Any], metric: str, faults: list[dict[str, Any]]) -> Panel:
    sizes = sorted({cell["train_size"] for cell in entry["cells"]})
    models = [model["parameters"] for model in entry["models"]]

    def place(cell: dict[str, Any]) -> tuple[int, int]:
        return sizes.index(cell["train_size"]), models.index(cell["parameters"])

    values = np.full((len(sizes), len(models)), np.nan)
    for cell in entry["cells"]:
        values[place(cell)] = cell.get(metric)
    options = [option.rpartition(".")[2] for option in entry["models"][0]["options"]]
    labels = [" / ".join(v.strip("[]") for v in model["options"].values()) for model in entry["models"]]
    counted = all(label.endswith(" parameters") for label in entry["labels"].values())
    named = bool(options) and (max(map(len, labels)) <= 20 or not counted)
    labels = labels if named else [f"{count:,}" for count in models]
    exact = {cell["train_size"]: cell[metric] for cell in entry.get("reference", ()) if metric in cell}
    if exact:
        values, labels = (
            np.column_stack([values, [exact.get(size, np.nan) for size in sizes]]),
            [*labels, "∞"],
        )
    return Panel(
        _wrapped(name),
        values,
        [f"{size:,}" for size in sizes],
        labels,
        f"Model size ({' / '.join(options) if named else 'parameters'})",
        {place(cell) for cell in faults},
        {place(cell) for cell in entry["not_learnt"]},
    )


def _heatmap(
    entries: Entries,
    stem: str,
    title: str,
    caption: str,
    metric: str,
    checks: tuple[str, ...] = (),
    **scale: Any,
) -> list[Exhibit]:
    """The figure of one metric, with the cells that fail ``checks`` on it marked; none if no cell has it."""
    panels = []
    for name, entry in entries.items():
        faults = [cell for check in checks for cell in entry["offending"][check]]
        panels.append(_panel(name, entry, metric, [f for f in faults if f.get("metric", metric) == metric]))
    panels = [panel for panel in panels if np.isfinite(panel.values).any()] if "ood/" in metric else panels
    if not any(np.isfinite(panel.values).any() for panel in panels):
        return []
    quantity = title.partition(". ")[2] or title
    return [Exhibit(stem, title, caption, heatmap_figure(panels, textwrap.fill(quantity, 30), **scale))]


def _heatmaps(entries: Entries) -> list[Exhibit]:
    exhibits = _heatmap(
        entries,
        "epistemic",
        "Figure 2. Epistemic uncertainty",
        "The test set's mean. It should fall upwards and rise to the right; the hole is at the bottom right.",
        "test/epistemic",
        ("data", "size"),
        logarithmic=True,
    )
    exhibits += _heatmap(
        entries,
        "overconfidence",
        "Overconfidence",
        "How far more data moved the predictions, over how far the uncertainty said it could. Exact Bayes "
        "stays under 1, and red, above 2, breaks the promise. The largest training set has nothing after it.",
        "test/overconfidence",
        ("promise",),
        limit=MOST_OVERCONFIDENCE,
    )
    caption = "Epistemic uncertainty over that of the reference, the ∞ column of the other figures."
    exhibits += _heatmap(entries, "exact_ratio", "Ratio to the reference", caption, RATIO, centre=1)
    caption = "Whether the same test inputs are the uncertain ones as for the reference (Spearman)."
    title = "Rank correlation with the reference"
    exhibits += _heatmap(entries, "exact_correlation", title, caption, CORRELATION, centre=0)
    exhibits += _heatmap(entries, "accuracy", "Figure 3. Accuracy", "On the test set.", "test/accuracy")
    exhibits += _heatmap(entries, "rmse", "Figure 3. RMSE", "On the test set. Lower is better.", "test/rmse")
    keys = [key for entry in entries.values() for cell in entry["cells"] for key in cell]
    ood_sets = dict.fromkeys(key.split("/")[1] for key in keys if key.startswith("ood/"))
    for name, stem in file_stems(ood_sets).items():
        exhibits += _heatmap(
            entries,
            f"gap_{stem}",
            f"Figure 4. OOD gap, {name}",
            "Mean epistemic uncertainty on the OOD set, less that on the test set. Red is the wrong sign.",
            f"ood/{name}/gap",
            centre=0,
        )
        exhibits += _heatmap(
            entries,
            f"auroc_{stem}",
            f"Figure 5. OOD AUROC, {name}",
            "How well epistemic uncertainty picks out the OOD set. Red is worse than chance.",
            f"ood/{name}/auroc",
            ("ood",),
            centre=0.5,
        )
    caption = "How well epistemic uncertainty picks out wrong predictions. Red is worse than chance."
    exhibits += _heatmap(
        entries, "error_auroc", "Error AUROC", caption, "test/error_auroc", ("errors",), centre=0.5
    )
    for part in ("aleatoric", "total"):
        exhibits += _heatmap(
            entries, part, f"{part.title()} uncertainty", "The mean on the test set.", f"test/{part}"
        )
    return exhibits


def _boxes(folder: Path, entries: Entries, count: int | None) -> list[Exhibit]:
    table = read_csv(folder / "spread.csv", ["variant", "group"], count)
    panels = {
        f"{_wrapped(str(name))}\n{entries[name]['labels'][rows['parameters'].iloc[0]]}": rows
        for name, rows in table.groupby("variant", sort=False)
        if name in entries
    }
    caption = (
        "For each variant's largest model: all test examples (ID-all), the correct (ID-good), "
        "the wrong (ID-mis), and the OOD sets. Boxes span the quartiles, whiskers the 5th to 95th "
        "percentile, and dots are means."
    )
    return (
        [Exhibit("boxes", "Figure 1. Uncertainty by training size", caption, box_figure(panels))]
        if panels
        else []
    )


def _show_in_tensorboard(folder: Path, exhibits: list[Exhibit]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with writing(folder):
        ledger_of(folder).remove("tensorboard/events.*")
    with writing(folder), SummaryWriter(folder / "tensorboard", filename_suffix=EVENTS) as writer:
        for exhibit in exhibits:
            image = imread(folder / "figures" / f"{exhibit.name}.png")[..., :3]
            writer.add_image(f"sweep/{exhibit.name}", image, dataformats="HWC")


def write_sweep_report(folder: Path) -> Path:
    diagnosis = read_json(folder / "diagnosis.json")
    diagnosis["variants"] = {name: upgraded(entry) for name, entry in diagnosis["variants"].items()}
    for entry in diagnosis["variants"].values():
        entry["labels"] = {model["parameters"]: model["label"] for model in entry["models"]}
    drawn = dict(list(diagnosis["variants"].items())[:MOST_PANELS])
    rows = diagnosis.pop("rows", {})
    exhibits = _boxes(folder, drawn, rows.get("spread.csv")) + _heatmaps(drawn)
    results = read_csv(folder / "results.csv", ["variant", "error", "cell"], rows.get("results.csv"))
    failed = results[results["status"] == "failed"].to_dict("records")
    page = write_page(
        folder,
        "sweep.html",
        exhibits,
        units=UNITS["test/rmse" in results],
        **diagnosis,
        comparison=present_comparison(folder, diagnosis["variants"]),
        remedies=gathered(diagnosis["variants"]),
        runs=len(results),
        failed=failed,
        drawn=len(drawn),
    )
    _show_in_tensorboard(folder, exhibits)
    return page
