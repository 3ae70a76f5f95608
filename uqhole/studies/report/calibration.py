"""Writes the reports of ``uqhole calibration``."""

from pathlib import Path

from uqhole.metrics.calibration import LEVELS
from uqhole.plots.calibration import curve_figure, decay_figure, small_samples_figure
from uqhole.storage.files import read_csv, read_json
from uqhole.studies.report.page import Exhibit, write_page


def write_calibration_report(folder: Path) -> Path:
    caption = (
        "At each level, a perfect model's curve is inside the band at least 95% of the time. "
        "The p-value judges the whole curve."
    )
    figure = curve_figure(read_csv(folder / "curve.csv", [], len(LEVELS)))
    curve = Exhibit("curve", "Calibration curve", caption, figure)
    return write_page(folder, "calibration.html", [curve], metrics=read_json(folder / "metrics.json"))


def write_simulation_report(folder: Path) -> Path:
    simulation = read_json(folder / "simulation.json")
    exhibits = [
        Exhibit(
            "small_samples",
            "Figure 3. Calibration curves from few examples",
            "A row is a model N(μ, σ²) of the truth N(0, 1). On the left are their densities and, dotted, "
            "their distribution functions. The rest is the mean of 100 curves, ± 2 standard deviations.",
            small_samples_figure(simulation["levels"], simulation["models"]),
        ),
        Exhibit(
            "decay",
            "Figure 4. The noise falls as 1/√N",
            "The largest standard deviation over the levels and 100 random models. It is the largest of "
            "many estimates from 100 curves each, so it lies a little above the bound on the true value.",
            decay_figure(**simulation["decay"]),
        ),
    ]
    return write_page(folder, "simulation.html", exhibits, propositions=simulation["propositions"])
