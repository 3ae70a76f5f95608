"""Writes the table of methods and that of the six tests, for the page, for LaTeX and as Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.metrics.verdicts.findings import CHECKS, shown_verdict
from uqhole.storage.files import write_csv, write_text
from uqhole.studies.sweep.standings import HIGHER, UNRANKED, standings

NAMES = {name: name.upper() for name in ("rmse", "nll", "ece", "auroc", "fpr95", "aurc")}
_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
_SYMBOLS = {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "–": "--", "−": "$-$"}


def escaped(text: str) -> str:
    """Spell a user's text for LaTeX. The braces keep a leading [ or * apart from the row's end before it."""

    def spell(found: re.Match[str]) -> str:
        return f"\\{_LATEX_WORDS[found[0]]}{{}}" if found[0] in _LATEX_WORDS else f"\\{found[0]}"

    return "{" + re.sub(r"[\\~^<>|&%$#_{}]", spell, " ".join(text.split())) + "}"


@dataclass(frozen=True)
class Table:
    """Holds rows of cells, each a text and whether it is bold. The first ``words`` columns are no numbers."""

    titles: list[str]
    rows: list[list[tuple[str, bool]]]
    words: int

    def markdown(self) -> str:
        def cell(text: str, bold: bool = False) -> str:
            text = re.sub(r"[\\|*`<>\[\]$&~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
            return f"**{text}**" if bold else text

        rules = ["---" if index < self.words else "---:" for index in range(len(self.titles))]
        lines = [map(cell, self.titles), rules, *([cell(*own) for own in row] for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        def cell(text: str, bold: bool = False) -> str:
            return r"\textbf" * bold + escaped(text).translate(str.maketrans(_SYMBOLS))

        columns = "l" * self.words + "r" * (len(self.titles) - self.words)
        body = [" & ".join(cell(*own) for own in row) + r" \\" for row in self.rows]
        head = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", " & ".join(map(cell, self.titles)) + r" \\"]
        return "\n".join(
            ["% Needs booktabs.", *head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
        )


def _title(metric: str) -> str:
    name, _, shift = metric.partition(" ")
    arrow = "" if name in (*UNRANKED, "coverage") else "↑" if name in HIGHER else "↓"
    return " ".join(filter(None, [NAMES.get(name, name.capitalize()), shift, arrow]))


def _figure(row: dict[Any, Any], metric: str) -> tuple[str, bool]:
    mean, sd = row[metric], row[f"{metric} sd"]
    digits = {"parameters": 0, "seconds": 1}.get(
        metric, max(3 - len(f"{abs(mean):.0f}") + (abs(mean) < 9.5), 0)
    )
    scatter = "" if pd.isna(sd) or metric == "parameters" else f" ± {sd:,.{digits}f}"
    return "–" if pd.isna(mean) else f"{mean:,.{digits}f}{scatter}".replace("-", "−"), bool(
        row[f"{metric} best"]
    )


def write_tables(folder: Path, results: pd.DataFrame, variants: dict[str, Any]) -> dict[str, Table]:
    """Write ``table`` and ``tests``, each as CSV, Markdown and LaTeX, and return them."""
    figures = standings(results)
    metrics = [str(name) for name in figures if f"{name} best" in figures]
    rows = [
        [(row["method"], False), (row["score"] if isinstance(row["score"], str) else "–", False)]
        + [_figure(row, metric) for metric in metrics]
        for row in figures.to_dict("records")
    ]
    verdicts = [
        [name, *(shown_verdict(entry, check) for check in CHECKS)] for name, entry in variants.items()
    ]
    tables = {
        "table": Table(["Method", "Score", *map(_title, metrics)], rows, 2),
        "tests": Table(["Method", *CHECKS], [[(text, False) for text in row] for row in verdicts], 7),
    }
    write_csv(folder / "table.csv", figures)
    write_csv(folder / "tests.csv", pd.DataFrame(verdicts, columns=["method", *CHECKS]))
    for name, table in tables.items():
        write_text(folder / f"{name}.md", table.markdown())
        write_text(folder / f"{name}.tex", table.latex())
    return tables
