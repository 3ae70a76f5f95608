"""Python values as plain ones that a checkpoint or a config can hold, and back.

A class, a function or a ``partial`` of one becomes ``{"class_path": ..., "init_args": ...}``, as in a config.
So does a scikit-learn estimator. What has no name, such as a lambda, becomes ``{"unnamed": its type}``.
"""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from uqhole.config.plugins import import_class


def path_of(value: Any) -> str | None:
    """The import path that leads to this very class or function, if one does."""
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
    return value, {}


def to_plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return to_plain(value.tolist())
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple | range):
        return (tuple if isinstance(value, tuple) else list)(map(to_plain, value))
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    constructor, arguments = _constructor_and_arguments(value)
    if not (path := path_of(constructor)):
        return {"unnamed": getattr(value, "__qualname__", type(value).__qualname__)}
    return {"class_path": path} | ({"init_args": to_plain(arguments)} if arguments else {})


def is_named(plain: Any) -> bool:
    """Whether all of a plain value can be brought back."""
    if isinstance(plain, dict):
        return plain.keys() != {"unnamed"} and all(map(is_named, plain.values()))
    return not isinstance(plain, list | tuple) or all(map(is_named, plain))


def from_plain(plain: Any) -> Any:
    if isinstance(plain, list | tuple):
        return type(plain)(map(from_plain, plain))
    if not isinstance(plain, dict):
        return plain
    if "class_path" not in plain:
        return {key: from_plain(item) for key, item in plain.items()}
    found, arguments = import_class(plain["class_path"]), from_plain(plain.get("init_args", {}))
    if is_estimator(found):
        return found(**arguments)
    return partial(found, **arguments) if arguments else found
