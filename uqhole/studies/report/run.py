"""Writes the report of one run."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch

from uqhole.config.yaml_text import parse_yaml
from uqhole.model.decisions.deferral import ErrorLimit
from uqhole.plots.curves import run_figures
from uqhole.plots.severity import severity_figure
from uqhole.storage.files import read_csv, read_json, write_text
from uqhole.storage.ledger import kept
from uqhole.storage.migrations.results import lift_metrics
from uqhole.studies.report.page import SEVERITY, UNITS, Exhibit, render, write_page
from uqhole.studies.report.reading import arrow, interpretation
from uqhole.studies.report.slices import example_exhibits, slice_exhibits
from uqhole.studies.sweep.spread import outcomes

_WORDS = {
    "histogram": ("Epistemic uncertainty", "OOD sets should lie to the right of the test set."),
    "roc": ("OOD detection", "Examples are flagged by epistemic uncertainty. The diagonal is chance."),
    "reliability": (
        "Calibration",
        "A calibrated model lies on the diagonal. Larger dots hold more examples. "
        "An ece near ece_floor is what sampling noise alone would give.",
    ),
    "risk_coverage": (
        "Risk and coverage",
        "What declining the most uncertain examples gains. The dashed line is declining at random.",
    ),
}


def write_run_report(folder: Path) -> Path:
    return write_page(folder, "run.html", **_content(folder))


def add_run_report(folder: Path) -> Path:
    """Write the page alone, as a fit leaves it. Figures for print take as long again."""
    with kept(folder):
        write_text(folder / "report.html", run_page(folder))
    return folder / "report.html"


def run_page(folder: Path) -> str:
    """Render the report without writing anything."""
    return render(folder, "run.html", saves=False, **_content(folder))


def _coverage(folder: Path) -> float | None:
    """Return the conformal coverage that the run's config asks for."""
    config = folder / "config.yaml"
    settings = parse_yaml(config.read_text(encoding="utf-8"), config.name) if config.is_file() else None
    return (settings or {}).get("conformal_coverage")


def _content(folder: Path) -> dict[str, Any]:
    metrics = lift_metrics(read_json(folder / "metrics.json"))
    sets = {}
    scores = read_csv(folder / "scores.csv", ["set", "label", "prediction"], metrics.pop("score_rows", None))
    notices = metrics.pop("notices", [])
    for name, rows in scores.groupby("set", sort=False):
        shown = [column for column in ("epistemic", "total", "confidence", "quality") if column in rows]
        sets[str(name)] = {column: torch.tensor(rows[column].to_numpy()) for column in shown}
        if name in ("test", "val"):
            sets[name] |= outcomes(rows)
    exhibits = [Exhibit(name, *_WORDS[name], figure) for name, figure in run_figures(sets).items()]
    exhibits = example_exhibits(folder) + exhibits
    exhibits += slice_exhibits(scores, metrics["task"] == "classification", _coverage(folder))
    shifted = severity_figure({"": pd.DataFrame([metrics])})
    exhibits += [Exhibit("severity", *SEVERITY, shifted)] if shifted else []
    remarks = [*interpretation(metrics), metrics.pop("drift", {}).get("sentence", "")]
    if stored := metrics.pop("error_limit", None):
        limit = ErrorLimit(**stored)
        caption = "The surest rows are answered first, and flagged rows never."
        exhibits.append(Exhibit("deferral", "Deferring", caption, limit.figure()))
        remarks.append(str(limit))
    groups: dict[str, dict[str, object]] = {}
    for key, value in metrics.items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group or "run", {})[name] = value
    units = UNITS[metrics["task"] == "regression"]
    return {
        "exhibits": exhibits,
        "units": units,
        "method": metrics["method"],
        "groups": groups,
        "arrow": arrow,
        "notices": notices,
        "remarks": [remark for remark in remarks if remark],
    }
