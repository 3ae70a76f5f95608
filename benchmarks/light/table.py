"""Runs each job under this checkout and under the commit that it is set against, in turns."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import row, table
from benchmarks.memory import CASES, peak_of
from benchmarks.waiting import RELEASE, released

REPOSITORY, JOBS = Path(__file__).parents[2], Path(__file__).with_name("jobs.py")
LEANEST = "ee7e99d"  # the commit whose streaming took the least memory


def job(tree: Path, *words: object) -> dict[str, float]:
    started = time.perf_counter()
    # -P keeps this folder's modules from hiding the libraries'.
    command, environment = (
        [sys.executable, "-P", JOBS, *map(str, words)],
        os.environ | {"PYTHONPATH": str(tree)},
    )
    printed = subprocess.check_output(command, env=environment, text=True)
    return json.loads(printed.splitlines()[-1]) | {"seconds": time.perf_counter() - started}


def in_turns(rounds: int, *jobs: tuple) -> list[dict[str, float]]:
    found = zip(*([job(*own) for own in jobs] for _ in range(rounds)), strict=True)
    return [{name: statistics.median(run[name] for run in runs) for name in runs[0]} for runs in found]


def cost(figures: dict[str, float]) -> str:
    return f"{figures['seconds']:.2f} s, {figures['megabytes']:,.0f} MB"


def serving(options, scratch: Path) -> None:
    old, ours, theirs = released(scratch), scratch / "ours", scratch / "theirs"
    job(REPOSITORY, "save", ours), job(old, "save", theirs)
    starts = (REPOSITORY, "from_onnx", ours), (REPOSITORY, "torch_alone")
    starts += (REPOSITORY, "from_load", ours), (old, "from_load", theirs)
    onnx, torch, loaded, before = map(cost, in_turns(options.rounds, *starts))
    table("Case", "uqhole", "Against", "Which takes")
    row("start, load and predict one row from ONNX", onnx, "`import torch` alone", torch)
    row("the same from `uqhole.load`", loaded, RELEASE, before)
    one = job(REPOSITORY, "one_row")
    row("one served row", f"{one['mended']:.1f} ms", "boosting's own `predict_proba`", f"{one['own']:.1f} ms")


def many_classes(options, scratch: Path) -> None:
    trees = {"uqhole": REPOSITORY, RELEASE: released(scratch)}
    table("1,000 classes", "Mend", "Predict", "Peak memory", "AUROC for unseen classes")
    for name, tree in trees.items():
        own = job(tree, "many_classes")
        row(
            name,
            f"{own['mend']:.1f} s",
            f"{own['predict']:.1f} s",
            f"{own['megabytes']:,.0f} MB",
            f"{own['auroc']:.3f}",
        )


def streaming(options, scratch: Path) -> None:
    table("A streamed Dataset", "Peak memory", "Time")
    arguments = CASES["a Dataset with random transforms"](scratch, 1)[1]
    for name, tree in {"uqhole": REPOSITORY, LEANEST: released(scratch, LEANEST)}.items():
        peak, seconds = peak_of(
            [sys.executable, "-m", "uqhole", *arguments, "--out", f"{scratch}/{name}.run"], tree
        )
        row(name, f"{peak:,.0f} MB", f"{seconds:.0f} s")
