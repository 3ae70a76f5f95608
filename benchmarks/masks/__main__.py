"""Runs the parts that the output folder lacks, and prints each figure's mean and range over the seeds."""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

import uqhole
from benchmarks.masks import costs, grid, images, tokens
from benchmarks.masks.sets import image_sets

PARTS = ("cells", "streets", "retinas", "tokens", "time", "memory", "grid")


def remembered(path, measure):
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/masks"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", uqhole.UserNotice)
    out = options.out
    sets = image_sets(options.data, out / "data")
    for part in options.parts:
        print(f"\n{part}")
        if part == "grid":
            for name in ("cells", "streets"):
                table = grid.verdicts(sets[name], options.seeds, out / f"grid_{name}")
                shown = ["variant", "data", "size", "ood", "errors", "promise", "informative"]
                print(
                    name,
                    table[[*shown, "retention", "overconfidence", "dice", "mean_auroc"]].round(2),
                    sep="\n",
                )
            continue
        if part in sets:
            runs = {
                seed: partial(images.measure, sets[part], seed, out / f"{part}_{seed}")
                for seed in options.seeds
            }
        elif part == "tokens":
            runs = {seed: partial(tokens.measure, options.data, seed) for seed in options.seeds}
        else:
            runs = {0: costs.times if part == "time" else costs.memory}
        found = pd.DataFrame([remembered(out / f"{part}_{seed}.json", run) for seed, run in runs.items()])
        print(found.agg(["mean", "min", "max"]).T.round(3).to_string())


if __name__ == "__main__":
    with pd.option_context("display.width", 200, "display.max_columns", 20):
        main()
