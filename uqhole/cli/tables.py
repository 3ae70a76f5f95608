"""Prints results in the terminal. Users' names are printed as they are, never read as markup."""

import math
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from uqhole.metrics.verdicts.findings import CHECKS, headline, remarks_on_run, shown_verdict
from uqhole.studies.sweep.remedies import gathered

SIDE_BY_SIDE = 5


def _spelt(value: float | None) -> str:
    return "" if value is None else "undefined" if math.isnan(value) else f"{value:.4f}"


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def print_metrics(metrics: dict[str, Any]) -> None:
    """Print the labelled set's metrics, and then the OOD sets' side by side."""
    groups: dict[bool, dict[str, dict[str, float]]] = {}
    for key, value in metrics.items():
        if key.startswith(("val/", "test/", "ood/")):
            where, _, metric = key.rpartition("/")
            groups.setdefault(key.startswith("ood/"), {}).setdefault(where, {})[metric] = value
    each = [list(sets.items()) for sets in groups.values()]
    for sets in (
        dict(own[at : at + SIDE_BY_SIDE]) for own in each for at in range(0, len(own), SIDE_BY_SIDE)
    ):
        table = Table("metric", box=box.SIMPLE_HEAD)
        for name in sets:
            table.add_column(name, justify="right", overflow="fold")
        for metric in dict.fromkeys(name for column in sets.values() for name in column):
            table.add_row(metric, *(_spelt(column.get(metric)) for column in sets.values()))
        _console().print(table)
    for remark in remarks_on_run(metrics):
        _console().print(remark)


def print_verdicts(variants: dict[str, Any]) -> None:
    console = _console()
    for name, entry in variants.items():
        figures = [
            f"{key.replace('_', ' ')} {entry[key]:.3g}"
            for key in ("retention", "overconfidence", "exact_ratio", "exact_correlation")
            if entry.get(key) is not None
        ]
        console.print(f"{name}: {', '.join([headline(entry), *figures])}", style="bold")
        lines = Table.grid(
            Column(no_wrap=True), Column(no_wrap=True), Column(), padding=(0, 0, 0, 2), pad_edge=True
        )
        findings = [entry["findings"][check] for check in CHECKS]
        for check, finding, above in zip(CHECKS, findings, [None, *findings], strict=False):
            lines.add_row(check, shown_verdict(entry, check), "As above." if finding == above else finding)
        for caveat in entry["caveats"]:
            lines.add_row("note", "", caveat)
        console.print(lines, "")
    if remedies := gathered(variants):
        console.print("Remedies to try", style="bold")
        console.print("None of these violated the same verdicts for MLPs on MNIST (docs/remedies.md).")
        console.print("Paste one's lines under a new variant, or give them to fit as a further --config.\n")
    for remedy in remedies:
        heading = f"# {remedy['name']}, for {', '.join(remedy['mends'])}"
        console.print(heading, f"# {remedy['caveat']}", *remedy["config"], "", sep="\n", soft_wrap=True)


def print_findings(families: dict[str, Any]) -> None:
    """Print each family's means. The report has the intervals."""
    columns = ("instant_regret", "total_regret", "calibration_error")
    for name, family in families.items():
        figures = [Column(key.replace("_", " "), justify="right") for key in (*columns, "noise_floor")]
        title = f"{name} (problems: {family['problems']}, seeds: {family['seeds']})"
        table = Table(Column("surrogate", overflow="fold"), *figures, title=title, box=box.SIMPLE_HEAD)
        for row in family["table"]:
            values = [*(row[key]["value"] for key in columns), row["expected_error"]]
            table.add_row(row["label"], *("" if value is None else f"{value:.3g}" for value in values))
        _console().print(table)


def finish(folder: Path, results: Any) -> int:
    """Say what failed and where the report is, and return the exit status."""
    failed = int((results["status"] == "failed").sum())
    if failed:
        again = f"The report says why; the same command with --out {folder} tries them again."
        print(f"{failed} of {len(results)} runs failed. {again}")
    print(f"Report: {folder / 'report.html'}")
    return 1 if failed else 0
