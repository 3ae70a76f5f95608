"""Checks the entries of a study file's lists, each of which is a name or a mapping of options."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from uqhole.errors import require


def as_entry(entry: Any, what: str) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"name": entry}
    require(
        isinstance(entry, Mapping) and all(isinstance(key, str) for key in entry),
        f"{what} must be a name or a mapping of options, not {entry!r:.80}.",
    )
    return dict(entry)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -math.inf < value < math.inf  # type: ignore[operator]


def check_whole(value: Any, least: int, what: str) -> None:
    require(
        type(value) is int and value >= least,
        f"{what} must be a whole number from {least}, not {value!r:.80}.",
    )
