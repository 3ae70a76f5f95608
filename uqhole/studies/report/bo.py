"""Writes the report of a BO study: the tables and figures of Foldager et al. (2023)."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.plots import regret as plots
from uqhole.storage.files import read_csv, read_json
from uqhole.studies.bo.findings import where
from uqhole.studies.report.page import Exhibit, file_stems, write_page

MOST_LINES = 40
_INTERVENTIONS = {"recalibrate": "recalibration", "acquisition": "the acquisition"}


def _exhibits(
    family: dict[str, Any], runs: pd.DataFrame, levels: list[float], colours: plots.Colours
) -> list[Exhibit]:
    baseline, table = family["baseline"], family["table"]
    exhibits = [
        Exhibit(
            "curves",
            "Regret, and calibration at the last step",
            "Means with 95% intervals. The regret axis is linear below 0.01.",
            plots.curves_figure(family["regret_curves"], family["calibration_curves"], levels, colours),
        )
    ]
    plain = where(runs, baseline).dropna(subset="calibration_error")
    if len(plain):
        caption = "A dot is a run. The dotted line is the noise floor: a perfect model's mean error."
        figure = plots.scatter_figure(plain, colours)
        exhibits.append(Exhibit("scatter", "Regret against calibration error", caption, figure))

    scaled: dict[str, list[dict[str, Any]]] = {}
    for row in sorted(table, key=lambda row: row["scale"]):
        if row["effects"].keys() <= {"scale"}:
            scaled.setdefault(row["surrogate"], []).append(row)
    if any(len(rows) > 1 and rows[0]["expected_error"] for rows in scaled.values()):
        caption = (
            "Every σ is multiplied by c. On the right, ▼ marks c below 1 and ▲ marks c above 1. "
            "The dotted line is the noise floor."
        )
        exhibits.append(Exhibit("scales", "Scaling σ", caption, plots.scales_figure(scaled, colours)))

    for key, name in _INTERVENTIONS.items():
        rows = [row for row in table if list(row["effects"]) == [key] and row["expected_error"]]
        if rows:
            caption = "Paired differences from the baseline, with 95% intervals. Below 0 is better."
            figure = plots.effects_figure(rows[:MOST_LINES], key, colours)
            exhibits.append(Exhibit(key, f"The effect of {name}", caption, figure))
    return exhibits


def write_bo_report(folder: Path) -> Path:
    findings = read_json(folder / "findings.json")
    texts = ["problem", "family", "surrogate", "acquisition", "run", "error"]
    runs = read_csv(folder / "results.csv", texts, findings.get("rows"))
    colours, families = plots.colours_of(runs["surrogate"].unique().tolist()), findings["families"]
    exhibits = [
        Exhibit(f"{each.name}_{stem}", f"{name}: {each.title}", each.caption, each.figure)
        for name, stem in file_stems(families).items()
        for each in _exhibits(families[name], runs[runs["family"] == name], findings["levels"], colours)
    ]
    failed = runs[runs["status"] == "failed"].to_dict("records")
    return write_page(folder, "bo.html", exhibits, families=families, runs=len(runs), failed=failed)
