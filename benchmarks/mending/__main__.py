"""Prints the last table of docs/mend.md: python -m benchmarks.mending

It reads the data sets under $UQHOLE_DATA, and keeps the networks that it trains in --out.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from benchmarks.measure import row, table
from benchmarks.mending import networks, tables, times


def means(rows) -> pd.DataFrame:
    found = pd.DataFrame(rows).groupby("case", sort=False).mean()
    print(f"\n{found.round(3).T.to_string()}", flush=True)
    return found


def classes(options):
    m = means(tables.classes(options.seeds)).mean()
    yield "four tables: `GaussianProcess`", "OOD AUROC", m.gp_auroc, "nearest neighbour", m.nearest_auroc
    yield "", "accuracy", m.gp_accuracy, "default boosting", m.boosting_accuracy
    yield "four tables: mended boosting", "OOD AUROC", m.mended_auroc, "its top probability", m.boosting_auroc
    yield "", "NLL", m.mended_nll, "boosting alone", m.boosting_nll
    yield "", "overconfidence", m.mended_overconfidence, "the limit", 2.0


def shifts(options):
    m = means(tables.shifts(options.seeds)).mean()
    yield "five shifts: mended boosting", "coverage of 90% intervals", m.mended, "constant width", m.constant


def images(options):
    for case, m in means(networks.mended(options.seeds, options.out)).iterrows():
        best = m[["top probability", "energy", "nearest neighbour", "laplace-torch"]]
        yield case, "near and far AUROC", m.auroc, f"the best baseline, {best.idxmax()}", best.max()
        yield "", "NLL", m.nll, "the network alone", m.own_nll
        yield "", "ECE", m.ece, "the network alone", m.own_ece
        yield (
            "",
            "seconds to mend",
            m.seconds,
            "a forward pass over the same 10,000 images",
            m.forward_seconds,
        )


def speed(options):
    ours, fixed, fitted = times.small_fit()
    yield (
        "2,000 × 30: `Classifier`",
        "seconds",
        ours,
        "scikit-learn's Gaussian process, fitting its kernel",
        fitted,
    )
    yield "", "seconds", ours, "the same with a fixed kernel", fixed
    (small, _), (large, peak) = times.large_fit(20_000), times.large_fit(200_000)
    yield "200,000 × 30: `Classifier`", "seconds", large, "20,000 × 30", small
    yield "", "peak memory, GB", peak, "", None


def main() -> None:
    parts = {"classes": classes, "shifts": shifts, "images": images, "speed": speed}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mending", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    parser.add_argument("--out", type=Path, default=Path("logs/mending"))
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    found = [line for name in options.only for line in parts[name](options)]
    table("Case", "Measure", "uqhole", "Compared with", "Which gives")
    for line in found:
        row(*(f"{cell:.3g}" if isinstance(cell, float) else cell or "" for cell in line))


if __name__ == "__main__":
    main()
