"""Runs each job under this checkout and under the commit that it is set against, in turns."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import row, table

REPOSITORY, JOBS = Path(__file__).parents[2], Path(__file__).with_name("jobs.py")
RELEASE, FIRST_RELEASE = "87f64e9", "ee7e99d"


def checkout(commit: str, scratch: Path) -> Path:
    if not (folder := scratch / commit).exists():
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", commit, "uqhole"], cwd=REPOSITORY)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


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
    old, ours, theirs = checkout(RELEASE, scratch), scratch / "ours", scratch / "theirs"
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
    trees = {"uqhole": REPOSITORY, RELEASE: checkout(RELEASE, scratch)}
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
