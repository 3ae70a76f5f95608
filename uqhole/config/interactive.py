"""Ships and hashes classes that were typed into a notebook or a prompt, and so have no file."""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np
from torch import Tensor

from uqhole.errors import UserError
from uqhole.storage.estimators import foreign_names, is_packed

_PREFIX = "__main__."


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in(item)
    elif is_packed(value):
        yield from _names_in(foreign_names(value))
    elif isinstance(value, str) and value.startswith(_PREFIX):
        yield value.removeprefix(_PREFIX)


class InteractiveCode:
    """Carries to a worker, by pickling, the definitions that a config names in ``__main__``."""

    def __init__(self, config: Any) -> None:
        main = sys.modules["__main__"]
        in_file = Path(getattr(main, "__file__", None) or "").is_file()  # which a worker imports for itself
        names = () if in_file else _names_in(config)
        self.definitions = {name: getattr(main, name) for name in names if hasattr(main, name)}

    def __reduce__(self) -> Any:
        try:
            return _install, (cloudpickle.dumps(self.definitions),)
        except Exception as error:  # of whatever type the object at fault raises
            raise UserError(
                f"{', '.join(self.definitions)} cannot go to the workers: {error}. Define it in a module."
            ) from error


def _install(definitions: bytes) -> None:
    vars(sys.modules["__main__"]).update(cloudpickle.loads(definitions))


def outline(value: Any, modules: set[str], seen: tuple[int, ...] = ()) -> Any:
    """Gather what decides a definition's behaviour: its code and its globals, but not its cell or line.

    The ``modules`` that it takes anything from are added to that set.
    """
    if id(value) in seen:
        return "again"
    seen = (*seen, id(value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, outline(value.co_consts, modules, seen)
    if isinstance(value, dict):
        return [(str(key), outline(value[key], modules, seen)) for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return [outline(item, modules, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray | Tensor):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    if value is None or isinstance(value, int | float | str | bytes | Path | np.generic):
        return value
    if isinstance(value, property | staticmethod | classmethod):
        return outline(value.fget if isinstance(value, property) else value.__func__, modules, seen)
    if getattr(value, "__module__", None) != "__main__":
        modules.add(
            value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", "builtins"))
        )
        return getattr(value, "__name__", type(value).__name__)
    if inspect.isfunction(value):
        read = {
            name: value.__globals__[name] for name in _read_by(value.__code__) if name in value.__globals__
        }
        closed = [cell.cell_contents for cell in value.__closure__ or ()]
        return outline(
            [value.__code__, value.__defaults__, value.__kwdefaults__, read, closed], modules, seen
        )
    if inspect.isclass(value):
        members = {k: v for k, v in vars(value).items() if not k.startswith("__") or inspect.isfunction(v)}
        return outline([members, value.__bases__], modules, seen)
    return outline(type(value), modules, seen)


def _read_by(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _read_by(inner)
