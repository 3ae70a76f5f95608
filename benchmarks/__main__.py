"""Prints the tables of docs/performance.md."""

import argparse
import gzip
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import torch

from benchmarks import cases, measure, memory, ours, serving, steps, tables, waiting
from benchmarks.light import table as light
from benchmarks.measure import row, table
from uqhole.data.sources import Reader, default_root

SIDES = ("ours", "peer")


def timed(case: cases.Case, sides: tuple[str, ...], options, scratch: Path) -> list[tuple[float, float]]:
    """Each side's median seconds and peak megabytes. The sides take turns, each in a process of its own."""
    warm_up = replace(case, epochs=min(case.epochs, 1), examples=min(case.examples, 256))
    processes = [measure.fresh_process() for _ in sides]
    rounds = [
        [
            process.submit(measure.time_case, side, each, each.write_images(scratch), options.device).result()
            for side, process in zip(sides, processes, strict=True)
        ]
        for each in [warm_up] + [case] * options.rounds
    ][1:]
    for process in processes:
        process.shutdown()
    return [
        (statistics.median(seconds for seconds, _ in runs), runs[-1][1]) for runs in zip(*rounds, strict=True)
    ]


def compare(options, scratch: Path) -> None:
    peak = measure.product_peak(options.device)
    print(f"\nMatrix-product peak: {peak / 1e9:.0f} GFLOP/s")
    table("Case", "uqhole", "Peer", "Speed-up", "Share of peak", "Peak memory, MB")
    for case in (case for case in cases.CASES if options.case in case.name):
        (mine, my_memory), (theirs, their_memory) = timed(case, SIDES, options, scratch)
        shares = (
            case.operations(shortcuts=True) / mine / peak,
            case.operations(shortcuts=False) / theirs / peak,
        )
        row(
            case.name,
            f"{mine:.2f} s",
            f"{theirs:.2f} s",
            f"{theirs / mine:.1f}×",
            "" if case.resnet else "{:.0%} / {:.0%}".format(*shares),
            f"{my_memory:.0f} / {their_memory:.0f}",
        )


def unpacked_for_the_peer(scratch: Path) -> Path:
    """torchvision reads only unpacked files, and wants FashionMNIST's training files too."""
    for name, source, split in (
        ("MNIST", "mnist", "train"),
        ("MNIST", "mnist", "test"),
        ("FashionMNIST", "fashion_mnist", "test"),
    ):
        Reader(default_root()).read(source, split)
        (raw := scratch / name / "raw").mkdir(parents=True, exist_ok=True)
        for file in (default_root() / name / "raw").glob("*-ubyte*"):
            if file.suffix in ("", ".gz"):
                (raw / file.stem).write_bytes(
                    gzip.decompress(file.read_bytes()) if file.suffix else file.read_bytes()
                )
    for file in list(raw.glob("t10k-*")):
        shutil.copy(file, raw / file.name.replace("t10k", "train"))
    return scratch


def seconds_of(command: list[str], folder: Path | None = None, ends: tuple[int, ...] = (0,)) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in ends, done.stderr
    return time.perf_counter() - started


def grid(options, scratch: Path) -> None:
    root = unpacked_for_the_peer(scratch)
    peer = [sys.executable, "-m", "benchmarks.peer", str(root), options.device]
    rounds = [
        (seconds_of(ours.grid_command(scratch / f"grid{n}", root, options.device)), seconds_of(peer))
        for n in range(options.grid_rounds)
    ]
    mine, theirs = map(statistics.median, zip(*rounds, strict=True))
    table("Case", "uqhole", "Peer", "Speed-up")
    row("a whole MNIST grid", f"{mine:.1f} s", f"{theirs:.1f} s", f"{theirs / mine:.1f}×")


def starting(options, scratch: Path) -> None:
    """A missing file ends each command where its work would begin."""
    (scratch / "metrics.json").write_text("{}")
    commands = {
        "import torch": ["-c", "import torch"],
        "uqhole fit --help, the first time": ["-m", "uqhole", "fit", "--help"],
        "uqhole fit --help": ["-m", "uqhole", "fit", "--help"],
        "uqhole audit": ["-m", "uqhole", "audit", "missing.npz"],
        "uqhole calibration": ["-m", "uqhole", "calibration", "missing.csv"],
        "uqhole report": ["-m", "uqhole", "report", str(scratch)],
    }
    rounds = []
    for n in range(options.rounds):
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=f"{scratch}/cache{n}"):
            rounds.append([seconds_of([sys.executable, *words], ends=(0, 2)) for words in commands.values()])
    table("Command", "Time", "Over `import torch`")
    for name, seconds in zip(commands, times := np.median(rounds, axis=0), strict=True):
        row(
            f"`{name}`".replace(", the first time`", "`, the first time"),
            f"{seconds:.2f} s",
            f"{seconds / times[0]:.2f}",
        )


def langevin(options, scratch: Path) -> None:
    from benchmarks import chains

    table("Ten chains of 784-128-64-10", "Steps", "uqhole", "posteriors, in turn", "Stacked", "Speed-ups")
    with measure.fresh_process() as process:
        for size in (200, 2000):
            runs = [process.submit(chains.seconds, size).result() for _ in range(options.grid_rounds)]
            count, *times = np.median(runs, axis=0)
            gains = " / ".join(f"{theirs / times[0]:.1f}×" for theirs in times[1:])
            row(f"N = {size}", int(count), *(f"{t:.1f} s" for t in times), gains)


def scaling(options, scratch: Path) -> None:
    table("Ten times the", "Time", "Ratio", "Peak memory, MB")
    training, testing = cases.Case(784, (64, 32), 2048, epochs=5), cases.Case(784, (512, 256), 10_000)
    (base,) = timed(training, ("ours",), options, scratch)
    larger = {
        "training examples": replace(training, examples=20_480),
        "members": replace(training, members=100),
    }
    pairs = {name: (base, *timed(case, ("ours",), options, scratch)) for name, case in larger.items()}
    pairs["test examples"] = [
        timed(case, ("ours",), options, scratch)[0] for case in (testing, replace(testing, examples=100_000))
    ]
    pairs["cells"] = [measure.process_tree(ours.cells_command(scratch / f"cells{n}", n)) for n in (10, 100)]
    for name, ((small, small_memory), (large, large_memory)) in pairs.items():
        row(
            name,
            f"{small:.2f} s → {large:.2f} s",
            f"{large / small:.1f}×",
            f"{small_memory:.0f} → {large_memory:.0f}",
        )


def bo(options, scratch: Path) -> None:
    from benchmarks import surrogates

    table("Surrogate", "uqhole, 90 steps", "Plain", "Speed-up", "Instant regret", "Total regret")
    with measure.fresh_process() as process:
        for name, plain in surrogates.PLAIN.items():
            rounds, steps = (options.rounds, 90) if name == "gp" else (1, options.plain_steps)
            sides = ((name, 90), (f"benchmarks.surrogates.{plain}", steps))
            runs = [
                [process.submit(surrogates.time_run, side, seed, length).result() for side, length in sides]
                for seed in range(rounds)
            ]
            (mine, theirs), instant, total = np.median(runs, axis=0).T
            regrets = ("{:.2f} / {:.2f}".format(*instant), "{:.0f} / {:.0f}".format(*total))
            row(
                name,
                f"{mine:.1f} s",
                f"{theirs:.1f} s for {steps} steps",
                f"{theirs / (steps + 1) / (mine / 91):.1f}×",  # a fit at each step, and one before
                *(regrets if steps == 90 else ("", "")),
            )


def stepping(options, scratch: Path) -> None:
    table("Steps an epoch", "uqhole", "Barebones Trainer", "Ratio", "Bare PyTorch")
    with measure.fresh_process() as process:
        for size in (128, 1024):
            runs = [process.submit(steps.milliseconds, size, options.device).result() for _ in range(9)]
            mine, barebones, bare = np.median(runs, axis=0)
            row(
                size // 128,
                *(f"{time:.2f} ms" for time in (mine, barebones)),
                f"{mine / barebones:.2f}",
                f"{bare:.2f} ms",
            )


def serve(options, scratch: Path) -> None:
    table("One row of 30 columns", "As a DataFrame", "As a record")
    for method, *times in serving.one_row(scratch):
        row(method, *(f"{milliseconds:.1f} ms".replace("nan ms", "") for milliseconds in times))


def reading(options, scratch: Path) -> None:
    table("A CSV file of", "uqhole", "`pandas.read_csv`", "Ratio")
    for name, mine, theirs in tables.reading(scratch, options.rounds):
        row(name, f"{mine:.2f} s", f"{theirs:.2f} s", f"{mine / theirs:.1f}")


def peaks(options, scratch: Path) -> None:
    table("Data", "Its size, MB", "Peak, MB", "Ten times the size, MB", "Peak, MB")
    for name, found in memory.peaks(scratch):
        row(name, *(f"{value:,.1f}" if value < 10 else f"{value:,.0f}" for pair in found for value in pair))


def main() -> None:
    parts = {
        "compare": compare,
        "grid": grid,
        "waiting": waiting.commands,
        "steps": stepping,
        "langevin": langevin,
    }
    parts |= {
        "growth": waiting.langevin_growth,
        "tables": reading,
        "start": starting,
        "serving": serve,
        "light": light.serving,
        "streaming": light.streaming,
        "classes": light.many_classes,
        "scaling": scaling,
        "memory": peaks,
        "bo": bo,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "mps"])
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each side in each case")
    parser.add_argument("--grid_rounds", type=int, default=3, help="the same for the whole grid")
    parser.add_argument("--plain_steps", type=int, default=90, help="of the plain BO ensemble, which is slow")
    parser.add_argument("--case", default="", help="compare only the cases with this in their names")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    print(
        f"{options.device}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, "
        f"torch {torch.__version__}"
    )
    with TemporaryDirectory() as scratch:
        for name in options.only:
            parts[name](options, Path(scratch))


if __name__ == "__main__":
    main()
