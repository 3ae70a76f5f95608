"""Checks the keys and lists in a study's file, whose product is its jobs."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from uqhole.errors import require, suggestion

MAX_JOBS = 100_000


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check_keys(given: Iterable[Any], keys: Collection[str], what: str, remedy: str = "") -> None:
    for key in given:
        hint = suggestion(str(key), keys) + remedy
        require(key in keys, f"{what} has the key {key!r}, but takes only {', '.join(keys)}.{hint}")


def check_axis(values: Any, what: str) -> None:
    require(isinstance(values, list) and values, f"{what} must be a list with at least one value.")
    require(len(set(map(value_text, values))) == len(values), f"{what} has a value twice. Remove one.")


def read_seeds(seeds: Any, source: str) -> list[int]:
    if isinstance(seeds, list):
        seeds = [int(seed) if str(seed).isdigit() else seed for seed in seeds]
    check_axis(seeds, f"{source}: seeds")
    require(
        all(type(seed) is int for seed in seeds), f"{source}: seeds must be whole numbers, as in [0, 1, 2]."
    )
    return seeds


def check_count(count: int, unit: str, source: str) -> None:
    require(count <= MAX_JOBS, f"{source} has {count:,} {unit}; the limit is {MAX_JOBS:,}. Thin the grid.")
