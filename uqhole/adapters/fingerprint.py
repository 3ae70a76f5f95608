"""A cheap sign that an estimator is as it was, which spares a call of it."""

from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

import numpy as np

WATCHED_VALUES = 1024  # of each array or container
_PACKAGES = ("builtins", "functools", "numpy", "scipy", "sklearn")
_CONSTANTS = {type(None), bool, int, float, str}


@dataclass(frozen=True)
class Fingerprint:
    """Holds the identity of all that a model is made of, and a sample of each array's values.

    ``fit`` replaces attributes, and ``partial_fit`` writes to arrays. The ``parts`` are kept so that no new
    object can take the identity of an old one.
    """

    identities: list[int]
    values: list[bytes]
    parts: list[Any] = field(compare=False, repr=False)


def fingerprint_of(model: Any) -> Fingerprint | None:
    """Take a model's fingerprint. It has none if a part could change unseen, as a booster can."""
    parts, values, seen = [model], [], set()
    for part in parts:  # which grow as they are gone through
        if type(part) in _CONSTANTS or id(part) in seen:
            continue
        seen.add(id(part))
        code = part if isinstance(part, FunctionType) else type(part)
        if str(code.__module__).partition(".")[0] not in _PACKAGES or code is MethodType:
            return None
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            values.append(part.flat[:: part.size // WATCHED_VALUES | 1].tobytes())
        else:
            parts.extend(islice(_contents(part), WATCHED_VALUES))
    return Fingerprint(list(map(id, parts)), values, parts)


def _contents(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return part.flat if part.dtype == object else ()
    if isinstance(part, list | tuple):
        return part
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if isinstance(part, type):
        return ()
    return (part if isinstance(part, dict) else getattr(part, "__dict__", {})).values()
