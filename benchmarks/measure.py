"""Timing, peak memory and the machine's matrix-product peak; and printing them as a table."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import psutil
import torch

from benchmarks.cases import Case


def synchronise(device: str) -> None:
    if device != "cpu":
        torch.accelerator.synchronize()


def peak_megabytes(device: str = "cpu") -> float:
    if device != "cpu":
        return torch.accelerator.max_memory_allocated() / 1e6
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, ru_maxrss starts from the parent's peak.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def product_peak(device: str) -> float:
    """The best float32 rate, in operations a second, of either product library at any of a few sizes."""
    from uqhole.backbones.products import product

    rates = []
    for size in (512, 1024, 2048):
        matrix = torch.randn(size, size, device=device)
        for multiply in (torch.matmul, product) * 20:
            started = time.perf_counter()
            multiply(matrix, matrix.T)
            synchronise(device)
            rates.append(2 * size**3 / (time.perf_counter() - started))
    return max(rates)


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def time_case(side: str, case: Case, images: Path, device: str) -> tuple[float, float]:
    """Seconds for one run, and the peak memory of this process so far."""
    return import_module(f"benchmarks.{side}").run_case(case, images, device), peak_megabytes(device)


def process_tree(command: list[str]) -> tuple[float, float]:
    """A command's seconds, and the most megabytes that it and its workers held together."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak / 1e6


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
