"""The peak memory of whole commands, on generated data of a usual size and of ten times that."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from torch.utils.data import Dataset

from benchmarks.tables import write_table

BRIEF = ["--trainer.max_steps", "200", "--model.members", "2", "--model.backbone.hidden", "[16]"]


class LazyImages(Dataset):
    """Float images of 3 × 128 × 128, 197 kB each, made on demand and with a random shift in brightness."""

    def __init__(self, count: int = 20_400) -> None:
        self.targets = np.arange(count) % 3

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        pattern = torch.rand(3, 128, 1, generator=torch.Generator().manual_seed(row))
        pattern[self.targets[row]] += 0.3
        return (pattern + 0.1 * torch.rand(())).repeat(1, 1, 128), self.targets[row]


def peak_of(command: list[str], folder: Path | None = None) -> tuple[float, float]:
    """The most megabytes that a command and its workers hold together, shared pages once; and its seconds."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [p.memory_full_info() for p in [process, *process.children(recursive=True)]]
            peak = max(peak, family[0].rss + sum(child.uss for child in family[1:]))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e6, time.perf_counter() - started


def _array(folder: Path, scale: int, save=np.savez) -> tuple[int, list[str]]:
    x = np.zeros((50_000 * scale, 750), np.float32)
    x[:, :8] = np.random.default_rng(0).random((len(x), 8))
    save(folder / "array.npz", x=x, y=x[:, 0] > 0.5)
    return x.nbytes, ["fit", "--data.dataset", str(folder / "array.npz"), *BRIEF]


def _dataset(folder: Path, scale: int) -> tuple[int, list[str]]:
    count, source = 20_400 * scale, ["--data.source", "benchmarks.memory.LazyImages"]
    return count * 3 * 128 * 128 * 4, ["fit", *source, "--data.source.count", str(count), *BRIEF]


def _numbers(folder: Path, scale: int) -> tuple[int, list[str]]:
    path = write_table(folder / "numbers.csv", 100_000 * scale, 30)
    return path.stat().st_size, ["fit", "--data.dataset", str(path), *BRIEF]


def _categories(folder: Path, scale: int) -> tuple[int, list[str]]:
    codes = np.random.default_rng(0).integers(1000, size=(20_000 * scale, 6))
    frame = pd.DataFrame(np.strings.add("k", codes.astype(str)), columns=list("abcdef"))
    frame.assign(target=codes[:, 0] % 2).to_csv(path := folder / "categories.csv", index=False)
    return path.stat().st_size, ["fit", "--data.dataset", str(path), *BRIEF]


def _predictions(folder: Path, scale: int) -> tuple[int, list[str]]:
    logits = np.random.default_rng(0).standard_normal((30, 50, 1000), np.float32)
    repeated = np.broadcast_to(logits[:, None], (30, 100 * scale, 50, 1000)).reshape(30, -1, 1000)
    np.savez(folder / "logits.npz", logits=repeated, labels=np.arange(repeated.shape[1]) % 1000)
    return repeated.nbytes, ["audit", str(folder / "logits.npz"), "--ood", str(folder / "logits.npz")]


CASES = {
    "an array in an NPZ": _array,
    "an array in a compressed NPZ": lambda folder, scale: _array(folder, scale, np.savez_compressed),
    "a Dataset with random transforms": _dataset,
    "a CSV of 30 numbers a row": _numbers,
    "a CSV of 6 columns of 1,000 categories": _categories,
    "`audit`, 30 samples of 1,000 classes": _predictions,
}


def peaks(scratch: Path) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """For each case and size, the data's megabytes and the peak."""

    def peak(arguments: list[str]) -> float:
        out = ["--out", str(scratch / arguments[0]), "--overwrite", "true"]
        return peak_of([sys.executable, "-m", "uqhole", *arguments, *out])[0]

    yield "`digits`: the libraries alone", [(0, peak(["fit", *BRIEF]))]
    for name, make in CASES.items():
        made = (make(scratch, scale) for scale in (1, 10))
        yield name, [(size / 1e6, peak(arguments)) for size, arguments in made]
