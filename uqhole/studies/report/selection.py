"""Writes the report of a selection's backtest."""

from pathlib import Path

from uqhole.plots.decisions import learning_curves
from uqhole.storage.files import read_csv
from uqhole.studies.report.page import Exhibit, write_page


def backtest_in_words(folder: Path) -> str:
    runs = read_csv(folder / "backtest.csv", ["rule", "measure"])
    last = runs[runs["labels"] == runs["labels"].max()].pivot(index="seed", columns="rule", values="score")
    gain = last["select"] - last["random"]
    verdict = "makes no clear difference"
    if abs(gain.mean()) > 2 * gain.sem():
        verdict = "gains" if gain.mean() > 0 else "loses"
    return (
        f"On your labelled rows, selecting {verdict}: with {runs['labels'].max():,} labels, a Gaussian "
        f"process's {runs['measure'][0]} is {last['select'].mean():.3f}, "
        f"against {last['random'].mean():.3f} for random ones."
    )


def write_selection_report(folder: Path) -> Path:
    runs = read_csv(folder / "backtest.csv", ["rule", "measure"])
    caption = "Means over five replays, each tested on other labelled rows. A band is one standard error."
    figure = learning_curves(runs, runs["measure"][0])
    exhibit = Exhibit("backtest", "Selected against random labels", caption, figure)
    return write_page(folder, "selection.html", [exhibit], sentence=backtest_in_words(folder))
