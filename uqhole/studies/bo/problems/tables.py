"""Problems that are a table of finished experiments."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.data.tables.table import Table
from uqhole.data.tables.totals import without_totals
from uqhole.errors import notify, require
from uqhole.studies.bo.problems.base import Problem

TEST_SHARE = 0.2
MOST_CATEGORIES = 50


class TableProblem(Problem):
    """Measured rows, which a seed splits into the pool and the test set, with no further noise."""

    rows: int

    def sizes(self, pool: int, test: int) -> tuple[int, int]:
        test = min(test, max(round(TEST_SHARE * self.rows), 1))
        return min(pool, self.rows - test), test

    def added_noise(self, noise: float) -> float:
        return 0

    def hold(self, x: np.ndarray, values: np.ndarray) -> None:
        self.x, self.values = x, values

    def identity(self) -> Any:
        return hashlib.sha256(self.x.tobytes() + self.values.tobytes()).hexdigest()

    def sample(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows = random.permutation(self.rows)[:count]
        return self.x[rows], self.values[rows]


class UserTable(TableProblem):
    """The user's table, whose inputs are all but the target and ignored columns. Text is one-hot."""

    def __init__(self, name: str, path: Path, target: str, ignore: list[str], log: list[str], sign: int):
        require(path.is_file(), f"There is no table {path}. A study's paths are relative to its file.")
        table = without_totals(Table(path))
        objective = table.find(target, "the problem's target")
        unused = {objective, *(table.find(column, "the problem's ignore") for column in ignore)}
        logged = {table.find(column, "the problem's log") for column in log}
        values = table.numbers(objective)
        kept = ~np.isnan(values)
        require(kept.any(), f"{path} has no value of {target!r}. Fill that column in.")
        if not kept.all():
            notify(f"{path}: {(~kept).sum():,} rows have no {target!r}, and are left out.")
        inputs = [_encode(table, key, kept, key in logged) for key in table.columns if key not in unused]
        require(inputs, f"{path} has no column to search over, besides the target and the ignored ones.")
        self.hold(np.column_stack(inputs), sign * values[kept])
        self.name = self.family = name
        self.rows, self.dim = self.x.shape


def _encode(table: Table, name: str, kept: np.ndarray, logarithmic: bool) -> np.ndarray:
    if not (logarithmic or table.is_numeric(name)):
        words = table.words(name)[kept]
        require(
            len(set(words)) <= MOST_CATEGORIES,
            f"{table.path}: column {table.titles[name]!r} has over {MOST_CATEGORIES} different words. "
            "List it under the problem's ignore.",
        )
        return pd.get_dummies(words).to_numpy(float)
    values = table.numbers(name)
    table.refuse(name, kept & np.isnan(values), "the value is missing. Fill it in, or ignore the column.")
    if logarithmic:
        table.refuse(name, kept & (values <= 0), "{} has no logarithm. Take the column out of log.")
    return np.log(values[kept]) if logarithmic else values[kept]
