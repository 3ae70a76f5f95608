"""Formats the comparison of a sweep's variants, for the page and as LaTeX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.metrics.verdicts.findings import CHECKS, shown_verdict
from uqhole.storage.files import read_csv, write_text
from uqhole.storage.folders import ledger_of
from uqhole.storage.migrations.results import lift_comparison
from uqhole.studies.report.reading import arrow, direction
from uqhole.studies.report.tables import escaped

COLUMNS = {
    "retention": ("Retention", ".2f"),
    "data_ratio": ("Data ratio", ".2f"),
    "overconfidence": ("Overconfidence", ".1f"),
    "exact_ratio": ("Ratio to reference", ".2f"),
    "exact_correlation": ("Rank correlation", ".2f"),
    "accuracy": ("Accuracy", ".3f"),
    "rmse": ("RMSE", ".3g"),
    "nll": ("NLL", ".2f"),
    "ece": ("ECE", ".3f"),
    "calibration_error": ("Calibration error", ".3g"),
    "error_auroc": ("Error AUROC", ".3f"),
    "mean_auroc": ("Mean OOD AUROC", ".3f"),
    "worst_auroc": ("Worst OOD AUROC", ".3f"),
    "seconds": ("Seconds", ".0f"),
}


@dataclass(frozen=True)
class Entry:
    """One number, and its paired difference as "+0.02 ± 0.01".

    It is ``clear`` if the interval excludes 0, and then its ``judgement`` may be better or worse.
    """

    value: str
    difference: str
    clear: bool
    judgement: str = ""


def _entry(row: dict[str, Any], metric: str) -> Entry:
    form = COLUMNS[metric][1]
    value, difference, low, high = (row.get(metric + end) for end in ("", "_difference", "_low", "_high"))
    change = "" if pd.isna(difference) else f"{difference:+{form}}"
    if pd.isna(low) or low is None or high is None:
        return Entry("" if pd.isna(value) else f"{value:{form}}", change, False)
    side = (low > 0) - (high < 0)
    judgement = {1: "better", -1: "worse", 0: ""}[side * direction(metric)]
    return Entry(f"{value:{form}}", f"{change} ± {(high - low) / 2:{form}}", bool(side), judgement)


def _latex(titles: list[str], rows: list[dict[str, Any]]) -> str:
    def number(text: str, bold: bool = False) -> str:
        text = text.replace("±", r"\pm")
        return "" if not text else rf"$\mathbf{{{text}}}$" if bold else f"${text}$"

    def line(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        "% Needs booktabs. Under a mean stands its paired difference from the baseline, with a 95% interval.",
        rf"\begin{{tabular}}{{l{'l' * len(CHECKS)}{'r' * len(titles)}}}",
        r"\toprule",
        line("Variant", "Data", "Size", "OOD", "Errors", "Promise", "Informative", *titles),
        r"\midrule",
    ]
    for row in rows:
        entries = row["entries"]
        lines.append(line(escaped(row["variant"]), *row["verdicts"], *(number(e.value) for e in entries)))
        if row["baseline"]:
            lines.append(line(*[""] * (1 + len(CHECKS)), *(number(e.difference, e.clear) for e in entries)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def present_comparison(folder: Path, variants: dict[str, Any]) -> dict[str, Any] | None:
    """Write ``comparison.tex``, and return what the page shows. None if the sweep compares nothing."""
    if not ledger_of(folder).recorded("comparison.csv"):
        return None
    table = read_csv(folder / "comparison.csv", ["variant", "baseline"], len(variants))
    table = lift_comparison(table, variants)
    metrics = [metric for metric in COLUMNS if metric in table]
    rows = [
        row
        | {
            "verdicts": [shown_verdict(variants[row["variant"]], check) for check in CHECKS],
            "entries": [_entry(row, m) for m in metrics],
        }
        for row in table.to_dict("records")
    ]
    titles = [COLUMNS[metric][0] for metric in metrics]
    write_text(folder / "comparison.tex", _latex(titles, rows))
    return {"titles": [title + arrow(m) for title, m in zip(titles, metrics, strict=True)], "rows": rows}
