"""A cheap sign that an estimator is as it was, which spares a call of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from operator import is_
from types import FunctionType, MethodType
from typing import Any

import numpy as np

WATCHED_VALUES = 1024  # of each array or container
_PACKAGES = ("builtins", "functools", "numpy", "scipy", "sklearn")
_CONSTANTS = {type(None), bool, int, float, str}


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Holds live views of a model's containers and of a sample of each array, with what they showed.

    ``fit`` replaces attributes, and ``partial_fit`` writes to arrays. The ``owners`` of attributes could be
    given other dictionaries.
    """

    owners: list[Any]
    containers: list[Iterable[Any]]
    contents: list[Any]
    arrays: list[np.ndarray]
    values: list[bytes]

    def holds(self) -> bool:
        """Say whether each container has the very objects that it had, and each array the same values."""
        contents = [*map(vars, self.owners), *_contents(self.containers)]
        is_same = len(contents) == len(self.contents) and all(map(is_, contents, self.contents))
        return is_same and _values(self.arrays) == self.values


def fingerprint_of(model: Any) -> Fingerprint | None:
    """Take a model's fingerprint. It has none if a part could change unseen, as a booster can."""
    parts, containers, arrays, seen = [model], [], [], set()
    for part in parts:  # which grow as they are gone through
        if type(part) in _CONSTANTS or id(part) in seen:
            continue
        seen.add(id(part))
        code = part if isinstance(part, FunctionType) else type(part)
        if str(code.__module__).partition(".")[0] not in _PACKAGES or code is MethodType:
            return None
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            arrays.append(part)
        else:
            containers.append(_view(part))
            parts.extend(_contents(containers[-1:]))
    owners = [part for part in parts if isinstance(getattr(part, "__dict__", None), dict)]
    return Fingerprint(
        owners, containers, [*map(vars, owners), *_contents(containers)], arrays, _values(arrays)
    )


def _contents(containers: list[Any]) -> list[Any]:
    return list(chain.from_iterable(islice(own, WATCHED_VALUES) for own in containers))


def _values(arrays: list[np.ndarray]) -> list[bytes]:
    return [
        (own if own.size <= WATCHED_VALUES else own.flat[:: own.size // WATCHED_VALUES | 1]).tobytes()
        for own in arrays
    ]


def _view(part: Any) -> Any:
    """Give what a part holds, in a form that shows later changes."""
    if isinstance(part, np.ndarray):
        return part.reshape(-1) if part.dtype == object else ()
    if isinstance(part, list | tuple):
        return part
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if isinstance(part, type):
        return ()
    return (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
