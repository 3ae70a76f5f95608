"""Reading a CSV file into examples, against pandas reading it into a frame."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from uqhole.data.readers import memo
from uqhole.data.sources import Reader

SHAPES = ((1_000_000, 30), (1000, 5000))


def write_table(path: Path, rows: int, columns: int) -> Path:
    values = np.random.default_rng(0).standard_normal((columns, rows)).round(6)
    content = {f"x{n}": column for n, column in enumerate(values)} | {"target": (values[0] > 0).astype(int)}
    pyarrow.csv.write_csv(pyarrow.table(content), path)
    return path


def reading(scratch: Path, rounds: int) -> Iterator[tuple[str, float, float]]:
    """Each shape's median seconds, ours and pandas'."""
    for shape in SHAPES:
        path, times = write_table(scratch / "table.csv", *shape), []
        for _ in range(rounds):
            memo._remembered.cache_clear()
            started = time.perf_counter()
            Reader(scratch).read(str(path), "train", "learn")
            between = time.perf_counter()
            pd.read_csv(path)
            times.append((between - started, time.perf_counter() - between))
        yield "{:,} × {:,}".format(*shape), *np.median(times, axis=0)
