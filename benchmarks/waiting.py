"""How long a user waits, here and in the last release, which is taken from git."""

import compileall
import io
import json
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification

import uqhole
from benchmarks.measure import row, table
from uqhole.data.sources import default_root

RELEASE = "87f64e9"
COMMANDS = {
    "`check` on diabetes": ["check", "diabetes"],
    "`check` on Titanic": ["check", str(default_root() / "tables/titanic.csv"), "--target", "survived"],
    "the default sweep, on digits": ["sweep"],
}


def released(scratch: Path, commit: str = RELEASE) -> Path:
    if not (tree := scratch / commit).exists():
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", commit]))) as files:
            files.extractall(tree, filter="data")
        compileall.compile_dir(tree / "uqhole", quiet=1)
    return tree


def timed(arguments: list[str], tree: Path) -> tuple[float, float]:
    """The seconds in all, and until any provisional line."""
    started, first, said = time.perf_counter(), np.nan, []
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *arguments], cwd=tree, text=True, **pipes) as process:
        for line in process.stderr:
            first = time.perf_counter() - started if line.startswith("Provisional") else first
            said.append(line)
    assert not process.returncode, "".join(said[-20:])
    return time.perf_counter() - started, first


def decided(folder: Path) -> str:
    """The tests that hold or are violated, for the model on trial and the chosen one."""
    if not (folder / "answer.json").exists():
        return ""
    answer = json.loads((folder / "answer.json").read_text())
    variants = (
        answer["variants"].get(name, {"verdicts": {}}) for name in ("ensemble", answer["recommended"])
    )
    return " + ".join(str(sum(v != "undecided" for v in own["verdicts"].values())) for own in variants)


def commands(options, scratch: Path) -> None:
    trees, firsts = (Path.cwd(), released(scratch)), {}
    compileall.compile_dir("uqhole", quiet=1)
    table("Case", "uqhole", f"Commit {RELEASE}", "Speed-up", "Tests decided, now and then")
    for place, (name, words) in enumerate(COMMANDS.items()):
        if options.case not in name:
            continue
        outs = [[scratch / f"{place}-{n}-{side}" for side in (0, 1)] for n in range(options.grid_rounds)]
        rounds = [
            [
                timed(["-m", "uqhole", *words, "--out", str(out)], tree)
                for out, tree in zip(pair, trees, strict=True)
            ]
            for pair in outs
        ]
        (now, first), (then, _) = np.median(rounds, axis=0)
        firsts |= {} if np.isnan(first) else {name: first}
        row(
            name,
            f"{now:.0f} s",
            f"{then:.0f} s",
            f"{then / now:.1f}×",
            " / ".join(filter(None, map(decided, outs[0]))),
        )
    torch = np.median([timed(["-c", "import torch"], trees[0])[0] for _ in range(3)])
    for name, first in firsts.items():
        print(f"\nThe first line of {name} comes after {first:.1f} s; `import torch` takes {torch:.1f} s.")


def langevin_growth(options, scratch: Path) -> None:
    table("Langevin, on rows of 30 columns", "Steps", "Seconds", "Milliseconds a step")
    for rows in (4000, 40_000):
        x, y = make_classification(rows, 30, n_informative=10, random_state=0)
        started = time.perf_counter()
        method = uqhole.Classifier("LangevinEnsemble", val_size=200).fit(x, y).model_.method
        seconds, steps = time.perf_counter() - started, method.diagnostics()["chain_steps"]
        row(f"{rows:,}", f"{steps:,}", f"{seconds:.1f}", f"{1000 * seconds / steps:.1f}")
