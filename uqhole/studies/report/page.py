"""Saves figures, and renders a page that holds them all within itself."""

import base64
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from uqhole.config.settings import flatten
from uqhole.config.yaml_text import parse_yaml
from uqhole.metrics.verdicts.findings import shown_verdict
from uqhole.plots.style import house_style, one_font_notice
from uqhole.storage.files import replacing, write_text

DPI = 160
_SAVING: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType, which journals ask for
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}
SEVERITY = "Under shift", "The test set at 0, and the same examples under each change, with their own labels."
UNITS = {
    False: "Uncertainties are entropies, divided by the logarithm of the number of classes.",
    True: "Uncertainties are variances, in the target's units squared. A prediction counts as wrong "
    "if its error is above the median.",
}


@dataclass(frozen=True)
class Exhibit:
    """A figure, the stem of its files, and the words that go with it."""

    name: str
    title: str
    caption: str
    figure: Figure | Path
    """A path is that of a PNG file which a run drew."""


def _drawn(exhibit: Exhibit, folder: Path | None) -> bytes:
    """Draw a figure as PNG. Any folder gets that and a PDF."""
    if isinstance(figure := exhibit.figure, Path):
        return figure.read_bytes()
    with one_font_notice(), house_style(), matplotlib.rc_context(_SAVING):
        # Once, by hand: a figure that keeps its engine is laid out and drawn twice for each file.
        figure.set_dpi(DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(png := io.BytesIO(), format="png", dpi=DPI)
        if folder:
            with replacing(folder / f"{exhibit.name}.png") as scratch:
                scratch.write_bytes(png.getvalue())
            with replacing(folder / f"{exhibit.name}.pdf") as scratch:
                figure.savefig(scratch, dpi=DPI)
    return png.getvalue()


def _number(value: Any) -> str:
    if value is None:
        return "–"
    return format(value, ".4g" if isinstance(value, float) else "," if isinstance(value, int) else "")


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """Give each of a user's names a part of a file name that no other has."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]", "_", name)[:80]
        stems[name] = f"{stem}_{len(stems)}" if stem.casefold() in map(str.casefold, stems.values()) else stem
    return stems


def data_names(config: str) -> str:
    """List the data sets that a run's or a sweep's stored config names."""
    options = flatten(parse_yaml(config, "config.yaml") or {})
    named = (
        value if isinstance(value, list) else [value]
        for key, value in options.items()
        if value and key.endswith(("data.dataset", "data.source"))
    )
    names = dict.fromkeys(Path(str(name)).name for each in named for name in each)
    if not names and config:
        tasks = [value for key, value in options.items() if key.endswith("data.task")]
        return "diabetes" if "regression" in tasks else "digits"
    return ", ".join(names)


def render(folder: Path, template: str, exhibits: list[Exhibit], saves: bool, **content: Any) -> str:
    figures = [
        {
            "name": exhibit.name,
            "title": exhibit.title,
            "caption": exhibit.caption,
            "width": 1100 if isinstance(exhibit.figure, Path) else round(exhibit.figure.get_figwidth() * 110),
            "png": base64.b64encode(_drawn(exhibit, folder / "figures" if saves else None)).decode(),
        }
        for exhibit in exhibits
    ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("uqhole.studies.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["number"], templates.globals["shown_verdict"] = _number, shown_verdict
    config = folder / "config.yaml"
    settings = config.read_text(encoding="utf-8") if config.is_file() else ""
    return templates.get_template(template).render(
        name=folder.resolve().name,
        subject=data_names(settings),
        figures=figures,
        config=re.sub(r"(skops:\w+):\S+", r"\1", settings),
        **content,
    )


def write_page(folder: Path, template: str, exhibits: list[Exhibit], **content: Any) -> Path:
    write_text(folder / "report.html", render(folder, template, exhibits, True, **content))
    return folder / "report.html"


def as_fragment(page: str) -> str:
    """Cut a page's content out for a notebook, and keep its styles from touching anything else."""
    style, body = (page.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0] for tag in ("style", "body"))
    return f'<div class="uqhole"><style>.uqhole {{{style.replace("body {", "& {")}}}</style>{body}</div>'
