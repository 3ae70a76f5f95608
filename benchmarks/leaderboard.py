"""Draws docs/leaderboard.md's figure and prints its table: python -m benchmarks.leaderboard [FOLDER]

FOLDER holds the three sweeps, whose tables are first copied to docs/results/leaderboard.
"""

import shutil
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.measure import row, table
from uqhole.plots.style import house_style

HOME = Path(__file__).parents[1] / "docs/results/leaderboard"
SETS = {"mnist": "MNIST", "cifar10": "CIFAR-10", "satimage": "satimage"}
MARKS = {
    "holds": {"marker": "o", "color": "#0072B2"},
    "violated": {"marker": "X", "color": "#D55E00"},
    "undecided": {"marker": "o", "color": "#999999", "fillstyle": "none"},
    "not tested": {"marker": "_", "color": "#999999"},
}


@house_style()
def draw() -> None:
    figure = Figure(figsize=(7.5, 5.4))
    for axes, (name, title) in zip(figure.subplots(1, 3, sharey=True), SETS.items(), strict=True):
        tests = pd.read_csv(HOME / name / "tests.csv", index_col=0)
        for y, verdicts in enumerate(tests.to_numpy()):
            axes.axhspan(y - 0.5, y + 0.5, color="black", alpha=0.04 * (y % 2), lw=0)
            for x, verdict in enumerate(verdicts):
                axes.plot(x, y, markersize=7, **MARKS[verdict])
        axes.set(title=title, xlim=(-0.6, 5.6), ylim=(len(tests) - 0.5, -0.5))
        axes.set_xticks(range(6), tests.columns, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(tests)), tests.index)
    handles = [Line2D([], [], linestyle="", markersize=7, **style) for style in MARKS.values()]
    figure.legend(handles, MARKS, loc="outside lower center", ncols=4)
    figure.savefig(HOME / "tests.png", dpi=130)


def main() -> None:
    for name in SETS if len(sys.argv) > 1 else ():
        (HOME / name).mkdir(parents=True, exist_ok=True)
        for file in ("table.csv", "tests.csv", "tuning.csv"):
            shutil.copy(Path(sys.argv[1], name, file), HOME / name)
    draw()
    each = [pd.read_csv(HOME / name / "table.csv", index_col=0) for name in SETS]
    each = [own.filter(regex=r"^(accuracy|auroc \S+)$") for own in each]
    table("Method", *(f"{title} {part}" for title in SETS.values() for part in ("accuracy", "AUROC")))
    for method, figures in pd.concat(each, axis=1).iterrows():
        row(method, *(f"{value:.2f}" for value in figures))


if __name__ == "__main__":
    main()
