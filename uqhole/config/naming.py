"""Turns Python values into plain ones that a checkpoint or a config can hold, and back.

A class, a function or a ``partial`` of one becomes ``{"class_path": ..., "init_args": ...}``, as in a config.
So do a method and a scikit-learn estimator. A lambda has no name, and becomes ``{"unnamed": its type}``.
"""

import inspect
import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import Module

from uqhole.config.plugins import import_class
from uqhole.errors import UserError
from uqhole.storage.estimators import is_packed, load_estimators, pack, packed_bytes

_WORD = r"(?!([Tt]rue|[Ff]alse|None)$)[A-Za-z][\w:+-]*"


def path_of(value: Any) -> str | None:
    """Find the import path that leads to this very class or function, if one does."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (module and name) or getattr(sys.modules.get(module), name, None) is not value:
        return None
    # The shortest path is the public one, which outlives a move of the module.
    parts = module.split(".")
    parents = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return next(f"{p}.{name}" for p in parents if getattr(sys.modules.get(p), name, None) is value)


def is_estimator(found: Any) -> bool:
    return hasattr(found, "get_params") and hasattr(found, "set_params")


def _constructor_and_arguments(value: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(value, partial):
        if value.args and str(getattr(value.func, "__module__", "")).startswith("jsonargparse"):
            return value.args[-1], value.keywords
        return (None if value.args else value.func), value.keywords
    if is_estimator(value) and not inspect.isclass(value):
        return type(value), value.get_params(deep=False)
    if isinstance(value, Module) and hasattr(value, "given_arguments"):
        return type(value), value.given_arguments  # type: ignore[return-value]
    return value, {}


def _has_simple_options(estimator: Any) -> bool:
    """Say whether a config would give each option back. It reads the text "1" or "None" as a value."""
    return all(
        value is None
        or type(value) in (bool, int, float)
        or (type(value) is str and re.fullmatch(_WORD, value))
        for value in estimator.get_params(deep=False).values()
    )


def to_plain(value: Any, exact: bool = False) -> Any:
    """Make a value plain. If ``exact``, an estimator whose options hold objects is packed whole."""
    plain = partial(to_plain, exact=exact)
    if exact and is_estimator(value) and not inspect.isclass(value) and not _has_simple_options(value):
        return {"class_path": pack(value)}
    if isinstance(value, np.generic | np.ndarray):
        return to_plain(value.tolist())
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple | range):
        return (tuple if isinstance(value, tuple) else list)(map(plain, value))
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    constructor, arguments = _constructor_and_arguments(value)
    if not (path := path_of(constructor)):
        return {"unnamed": getattr(value, "__qualname__", type(value).__qualname__)}
    return {"class_path": path} | ({"init_args": plain(arguments)} if arguments else {})


def is_named(plain: Any) -> bool:
    """Say whether all of a plain value can be rebuilt."""
    if isinstance(plain, dict):
        return plain.keys() != {"unnamed"} and all(map(is_named, plain.values()))
    return not isinstance(plain, list | tuple) or all(map(is_named, plain))


def _with_options(estimator: Any, options: dict[str, Any]) -> Any:
    try:
        return estimator.set_params(**options) if options else estimator
    except ValueError as error:
        raise UserError(f"model.estimator: {' '.join(str(error).split())}") from error


def from_plain(plain: Any) -> Any:
    if isinstance(plain, list | tuple):
        return type(plain)(map(from_plain, plain))
    if not isinstance(plain, dict):
        return plain
    if "class_path" not in plain:
        return {key: from_plain(item) for key, item in plain.items()}
    path, arguments = plain["class_path"], from_plain(plain.get("init_args", {}))
    if is_packed(path):  # like any name here, it is the caller's own, or has been vetted
        return _with_options(load_estimators(packed_bytes(path), lambda _: True), arguments)
    found = import_class(path)
    if is_estimator(found):
        return found(**arguments)
    return partial(found, **arguments) if arguments else found
