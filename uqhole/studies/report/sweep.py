"""Writes the report of a sweep: the verdicts, and the five figures of Fellaji and Pennerath (2024)."""

from pathlib import Path
from typing import Any

from matplotlib.image import imread

from uqhole.metrics.verdicts.findings import CHECKS
from uqhole.plots.boxes import box_figure
from uqhole.plots.severity import severity_figure
from uqhole.storage.files import read_csv, read_json, writing
from uqhole.storage.folders import ledger_of
from uqhole.storage.ledger import EVENTS
from uqhole.storage.migrations.results import lift_diagnosis
from uqhole.studies.report.comparison import present_comparison
from uqhole.studies.report.maps import Entries, heatmaps, wrapped
from uqhole.studies.report.page import SEVERITY, UNITS, Exhibit, write_page
from uqhole.studies.report.tables import write_tables
from uqhole.studies.sweep.remedies import gathered
from uqhole.studies.sweep.standings import largest

MOST_PANELS = 24


def _boxes(folder: Path, entries: Entries, count: int | None) -> list[Exhibit]:
    table = read_csv(folder / "spread.csv", ["variant", "group"], count)
    panels = {
        f"{wrapped(str(name))}\n{entries[name]['labels'][rows['parameters'].iloc[0]]}": rows
        for name, rows in table.groupby("variant", sort=False)
        if name in entries
    }
    caption = (
        "For each variant's largest model: all test examples (ID-all), the correct (ID-good), "
        "the wrong (ID-mis), and the OOD sets. Boxes span the quartiles, whiskers the 5th to 95th "
        "percentile, and dots are means."
    )
    title = "Figure 1. Uncertainty by training size"
    return [Exhibit("boxes", title, caption, box_figure(panels))] if panels else []


def _show_in_tensorboard(folder: Path, exhibits: list[Exhibit]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with writing(folder):
        ledger_of(folder).remove("tensorboard/events.*")
    with writing(folder), SummaryWriter(folder / "tensorboard", filename_suffix=EVENTS) as writer:
        for exhibit in exhibits:
            image = imread(folder / "figures" / f"{exhibit.name}.png")[..., :3]
            writer.add_image(f"sweep/{exhibit.name}", image, dataformats="HWC")


def _trust(entry: dict[str, Any]) -> str:
    verdicts = {entry[check] for check in CHECKS}
    if "violated" in verdicts or entry["collapsed"]:
        return "no"
    return "yes" if verdicts == {"holds"} else "open"


def read_diagnosis(folder: Path) -> dict[str, Any]:
    diagnosis = lift_diagnosis(read_json(folder / "diagnosis.json"))
    for entry in diagnosis["variants"].values():
        entry["labels"] = {model["parameters"]: model["label"] for model in entry["models"]}
    return diagnosis


def write_sweep_report(folder: Path) -> Path:
    diagnosis = read_diagnosis(folder)
    drawn = dict(list(diagnosis["variants"].items())[:MOST_PANELS])
    rows = diagnosis.pop("rows", {})
    exhibits = _boxes(folder, drawn, rows.get("spread.csv")) + heatmaps(drawn)
    results = read_csv(folder / "results.csv", ["variant", "error", "cell"], rows.get("results.csv"))
    tables = write_tables(folder, results, diagnosis["variants"])
    shifted = severity_figure(dict(list(largest(results))[:MOST_PANELS]))
    exhibits += [Exhibit("severity", *SEVERITY, shifted)] if shifted else []
    failed = results[results["status"] == "failed"].to_dict("records")
    trust: dict[str, list[str]] = {"yes": [], "no": [], "open": []}
    for name, entry in diagnosis["variants"].items():
        trust[_trust(entry)].append(name)
    page = write_page(
        folder,
        "sweep.html",
        exhibits,
        units=UNITS["test/rmse" in results],
        **diagnosis,
        comparison=present_comparison(folder, diagnosis["variants"]),
        tables=tables,
        remedies=gathered(diagnosis["variants"]),
        trust=trust,
        runs=len(results),
        methods=list(results["method"].dropna().unique()) if "method" in results else [],
        failed=failed,
        drawn=len(drawn),
    )
    _show_in_tensorboard(folder, exhibits)
    return page
