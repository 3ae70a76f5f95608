"""Decides which of a checkpoint's names may be imported. A file is data, and importing runs code.

Without the caller's ``trust`` that is uqhole's classes, PyTorch's layers, optimisers and schedules,
scikit-learn's parts, registered plugins, and the classes of the caller's own code that is running already.
"""

import inspect
import re
import shlex
import sys
import sysconfig
import types
import typing
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from torch import nn, optim
from torch.utils.data import Dataset

from uqhole.config.naming import is_estimator
from uqhole.config.plugins import import_class, parameters_of, registered
from uqhole.errors import UserError, require
from uqhole.storage.boosters import LIBRARIES as BOOSTERS
from uqhole.storage.boosters import STORED_BOOSTER
from uqhole.storage.estimators import is_packed, names_in, packed_bytes

Trust = str | Iterable[str] | None
"""Packages or modules, for all of their classes; or the full path of one class or function."""

_ROLES = (nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler, Dataset)
_FRAMEWORKS = ("uqhole", "torch.nn", "torch.optim", "lightning.pytorch.cli")
_SCORES = ("sklearn.feature_selection", "sklearn.metrics")
_NUMBERS = ("numpy.random", "numpy.ma", "scipy.sparse", "scipy.interpolate", "scipy.spatial", "scipy.stats")
_HELPERS = (
    *(f"builtins.{name}" for name in ("bool", "float", "int", "object", "str")),
    *(f"numpy.{name}" for name in ("max", "mean", "median", "min", "sum")),
    *("collections.OrderedDict", "collections.defaultdict", "functools.partial"),
    "sklearn.utils.validation.check_array",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",  # in a spline
    STORED_BOOSTER,
)
_TAKE_CLASSES = ("backbone", "optimizer", "scheduler", "source", "mends", "estimator")
_CONTAINERS = (typing.Union, types.UnionType, list, tuple, dict, Sequence)
_PLAIN = (str, int, float, bool, type(None), Path, Any, ..., inspect.Parameter.empty, *_CONTAINERS)
_trusted: ContextVar[tuple[str, ...]] = ContextVar("trusted", default=())
_LIBRARIES = tuple(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))


def as_names(trust: Trust) -> list[str]:
    return [trust] if isinstance(trust, str) else list(trust or ())


def _is_under(path: object, packages: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{package}.") for package in packages)


def is_installed(file: str | None) -> bool:
    """Say whether a module's file belongs to Python or to a library, rather than to the user."""
    path = Path(file or "")
    return "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in _LIBRARIES)


def _loaded(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _has_role(found: Any) -> bool:
    # No class derives from Lightning's before that is imported, which takes seconds.
    roles = (*_ROLES, _loaded("lightning.pytorch.LightningDataModule") or Dataset)
    return inspect.isclass(found) and (issubclass(found, roles) or is_estimator(found))


def is_part_of_sklearn(path: str) -> bool:
    """Say whether a path is scikit-learn's class or score, a booster, or a numerical part of those."""
    if path in ("builtins.float", "builtins.int"):
        return True
    if re.search(r"\btest|externals|__", path):
        return False
    if _is_under(path, [*_NUMBERS, *BOOSTERS]):
        found = import_class(path)
        packages = BOOSTERS if is_estimator(found) else _NUMBERS
        return inspect.isclass(found) and _is_under(found.__module__, packages)
    if _is_under(path, ["numpy"]):
        found = _loaded(path)
        return isinstance(found, np.ufunc) or (
            inspect.isclass(found) and issubclass(found, np.generic | np.dtype)
        )
    if not _is_under(path, ["sklearn"]) or "test" in path.rpartition(".")[0]:
        return False
    home = getattr(found := import_class(path), "__module__", None)
    return _is_under(home, ["sklearn"] if inspect.isclass(found) else _SCORES)


def _is_known(path: str) -> bool:
    if path in registered().values() or is_part_of_sklearn(path):
        return True
    if _is_under(path, _FRAMEWORKS) and "__" not in path:
        return _has_role(found := import_class(path)) and _is_under(found.__module__, _FRAMEWORKS)
    return False


def _is_callers(path: str) -> bool:
    found = _loaded(path)
    module = sys.modules.get(found.__module__) if _has_role(found) else None
    return bool(module) and not is_installed(getattr(module, "__file__", None))


def _is_vouched_for(path: str, trust: Collection[str]) -> bool:
    if path in trust or not _is_under(path, trust):
        return path in trust
    return inspect.isclass(found := import_class(path)) and _is_under(found.__module__, trust)


def _may_import(path: str, trust: Collection[str]) -> bool:
    return path in trust or _is_callers(path) or _is_known(path) or _is_vouched_for(path, trust)


def _is_plain(annotation: Any) -> bool:
    """Say whether the parser takes text for text under this annotation, and so imports nothing."""
    origin = typing.get_origin(annotation)
    if origin in _CONTAINERS:
        return all(map(_is_plain, typing.get_args(annotation)))
    return origin is typing.Literal or annotation in _PLAIN


def _annotations(constructor: Any) -> dict[str, Any]:
    found = {}
    for function, parameter in parameters_of(constructor):
        annotation = parameter.annotation
        with suppress(Exception):  # one that is text, and names what its module does not import
            annotation = typing.get_type_hints(function).get(parameter.name, annotation)
        found[parameter.name] = annotation
    return found


def _foreign(value: Any, may_import: typing.Callable[[str], bool], is_class: bool = False) -> list[str]:
    """List the names that would be imported, and may not. Under ``is_class``, bare text can be one."""
    if is_packed(value):
        return [name for name in names_in(packed_bytes(value)) if not (name in _HELPERS or may_import(name))]
    if isinstance(value, str):
        with suppress(yaml.YAMLError, ValueError):  # as the parser may read it
            if isinstance(inner := yaml.safe_load(value), dict | list):
                return _foreign(inner, may_import, is_class)
        is_word = re.fullmatch(r"[\w:+-]*|[-+.\deE]+", value) and not Path(value).is_file()
        return [] if is_word or not is_class or may_import(value) else [value]
    if isinstance(value, list | tuple):
        return [name for item in value for name in _foreign(item, may_import, is_class)]
    if not isinstance(value, dict):
        return []
    if "class_path" not in value:
        return _foreign_arguments(value, may_import, lambda _: is_class)
    path, parts = str(value["class_path"]), [value.get(key, {}) for key in ("init_args", "dict_kwargs")]
    if value.keys() - {"class_path", "init_args", "dict_kwargs"} or not all(
        isinstance(p, dict) for p in parts
    ):
        raise UserError(f"Its entry for {path[:80]!r} is not one that uqhole writes.")
    if is_packed(path):
        return _foreign([path, *parts], may_import, True)
    allowed = may_import(path)
    known = _annotations(import_class(path)) if allowed else {}
    inner = [
        _foreign_arguments(part, may_import, lambda k: not _is_plain(known.get(k, Any))) for part in parts
    ]
    return ([] if allowed else [path]) + inner[0] + inner[1]


def _foreign_arguments(
    arguments: dict[Any, Any],
    may_import: typing.Callable[[str], bool],
    is_class: typing.Callable[[str], bool],
) -> list[str]:
    found = []
    for key, value in arguments.items():
        # Merging settings would make such a key's value the class of another option.
        is_odd = isinstance(key, str) and ("." in key or key in ("", "init_args", "dict_kwargs"))
        require(not is_odd, f"Its option {str(key)[:80]!r} is not one that uqhole writes.")
        found += _foreign(value, may_import, is_class(key) or str(key).endswith(_TAKE_CLASSES))
    return found


def require_trusted(entries: Any, trust: Trust, file: object) -> None:
    """Refuse stored ``entries`` of classes with their arguments, before any foreign one is imported."""
    names = as_names(trust)
    try:
        foreign = _foreign(entries, lambda path: _may_import(path, names), True)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    foreign = list(dict.fromkeys(name[:200] for name in foreign))
    require(
        not foreign,
        f"{file} names {', '.join(map(repr, foreign))}, and loading it would run that code. If you trust it, "
        f"say so: trust={foreign} in Python, or --trust {as_flag(foreign)} on the command line.",
    )


@contextmanager
def trusting(trust: Trust) -> Iterator[None]:
    """Trust these names for any ``state_dict`` with fitted estimators that the block loads."""
    token = _trusted.set((*_trusted.get(), *as_names(trust)))
    try:
        yield
    finally:
        _trusted.reset(token)


def may_hold(path: str, trust: Trust) -> bool:
    """Say whether a stored estimator may hold the class or function of this name."""
    return path in _HELPERS or _may_import(path, as_names(trust))


def belongs_to(estimator: Any, path: str) -> bool:
    """Say whether a trusted, fitted estimator may hold this: one of its options, or its packages' class."""
    parts, found = [estimator, *estimator.get_params().values()], _loaded(path)
    is_option = any(found is part or found is type(part) for part in parts if part is not None)
    if is_option or may_hold(path, _trusted.get()):
        return True
    packages = {type(part).__module__.partition(".")[0] for part in parts if is_estimator(part)}
    packages -= {"sklearn", *BOOSTERS}
    return _is_under(path, packages) and inspect.isclass(found) and _is_under(found.__module__, packages)


def needing_trust(entries: Any) -> list[str]:
    """List what another process must trust to load a checkpoint that the caller's config made."""
    needed = []

    def note(path: str) -> bool:
        if not _is_known(path):
            needed.append(path)
        return True

    _foreign(entries, note, True)
    return list(dict.fromkeys(needed))


def as_flag(names: list[str]) -> str:
    return shlex.quote(names[0] if len(names) == 1 else f"[{', '.join(names)}]")
