"""Prints the tables of docs/verdict.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd
import torch

from benchmarks.measure import row, table
from benchmarks.verdict.grids import mean_overconfidence, verdicts
from benchmarks.verdict.worlds import CHEATS, HONEST
from uqhole.metrics.verdicts.findings import CHECKS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdict", description=__doc__)
    parser.add_argument("--grids", type=int, default=200, help="for each case and test size")
    parser.add_argument(
        "--first", type=int, default=1000, help="the first grid's number; the tests use lower ones"
    )
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.grids)
    with ProcessPoolExecutor(None, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        table("Case", "Test rows", *(f"`{name}`" for name in CHECKS), "All six hold")
        for name, kind in (HONEST | CHEATS).items():
            for rows in (30, 1000):
                found = pd.DataFrame(pool.map(partial(verdicts, kind, rows=rows), numbers))[list(CHECKS)]
                holds, violated = (100 * (found == verdict).mean() for verdict in ("holds", "violated"))
                shares = (f"{holds[check]:.3g} / {violated[check]:.3g}" for check in CHECKS)
                row(name, f"{rows:,}", *shares, f"{100 * (found == 'holds').all(axis=1).mean():.3g}")
        table("Mean overconfidence", "10 samples", "200 samples")
        for name, kind in HONEST.items():
            means = (pool.map(partial(mean_overconfidence, kind, samples=n), numbers[:10]) for n in (10, 200))
            row(name, *(f"{pd.Series(values).mean():.2f}" for values in means))


if __name__ == "__main__":
    main()
