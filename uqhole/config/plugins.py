"""Finds the classes that configs name, with their short names and their options."""

import inspect
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from uqhole.errors import UserError, require, suggestion
from uqhole.storage.migrations.configs import lift_class_path

CLASS_OPTIONS = {
    "model": "uqhole",
    "model.backbone": "uqhole",
    "model.optimizer": "torch.optim",
    "model.scheduler": "torch.optim.lr_scheduler",
    "data": "uqhole",
    "data.source": "uqhole",
}
"""The options whose value is a class, and the module whose classes also answer to short names there."""


@cache
def registered() -> dict[str, str]:
    """Map the short names that other packages give their classes to import paths."""
    return {point.name: point.value.replace(":", ".") for point in entry_points(group="uqhole.plugins")}


@cache
def _short_names(module: str) -> dict[str, str]:
    # Our own table, because jsonargparse would confuse MLP with torchvision.ops.MLP.
    built_in = {name: f"{module}.{name}" for name in dir(import_module(module)) if name[0].isupper()}
    return registered() | built_in


def full_path(option: str, name: Any) -> str:
    """Return the import path that a class option's value stands for."""
    require(isinstance(name, str), f"{option} must name a class, not {name!r}.")
    names = _short_names(CLASS_OPTIONS.get(option, "uqhole"))
    require(
        "." in name or name in names,
        f"{option}: no class has the short name {name!r}.{suggestion(name, names)} "
        "Name your own class by its import path, such as my_module.MyClass.",
    )
    return lift_class_path(names.get(name, name))


def import_class(path: str) -> Any:
    module, _, name = lift_class_path(path).rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{path} cannot be imported: {error}. Check the spelling, and that its module is installed "
            "or in the current folder."
        ) from error


def parameters_of(constructor: Any) -> Iterator[tuple[Any, inspect.Parameter]]:
    """Yield a constructor's parameters, and those that ``**kwargs`` hand on, each with its function."""
    bases = inspect.getmro(constructor) if inspect.isclass(constructor) else ()
    seen = set()
    for function in [vars(base)["__init__"] for base in bases[:-1] if "__init__" in vars(base)]:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        for parameter in parameters:
            is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if is_named and parameter.name not in seen:
                seen.add(parameter.name)
                yield function, parameter
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break


def options_of(constructor: Any) -> dict[str, Any]:
    """Map a constructor's options to their defaults."""
    return {parameter.name: parameter.default for _, parameter in parameters_of(constructor)}
