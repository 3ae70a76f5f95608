"""Classes named in configs: their short names, their options and their source."""

import hashlib
import inspect
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from uqhole.errors import UserError, require, suggestion

BUILT_IN = (
    "DeepEnsemble",
    "ConflictualEnsemble",
    "RandomisedPriorEnsemble",
    "EnsembleOfEnsembles",
    "MCDropout",
    "MeanFieldVI",
    "LastLayerLaplace",
    "SWAG",
    "SubnetworkEnsemble",
    "MLP",
    "ResNet18",
    "DataModule",
)
CLASS_OPTIONS = {
    "model": None,
    "model.backbone": None,
    "model.optimizer": "torch.optim",
    "model.scheduler": "torch.optim.lr_scheduler",
    "data": None,
    "data.source": None,
}
"""The options whose value is a class, and the module whose classes also answer to short names there."""


@cache
def registered() -> dict[str, str]:
    """The short names that other packages give their classes, with their import paths."""
    return {point.name: point.value.replace(":", ".") for point in entry_points(group="uqhole.plugins")}


@cache
def _short_names(module: str | None) -> dict[str, str]:
    # Our own table, because jsonargparse would confuse MLP with torchvision.ops.MLP.
    names = registered()
    if module is None:
        return names | {name: f"uqhole.{name}" for name in BUILT_IN}
    return names | {name: f"{module}.{name}" for name in dir(import_module(module)) if name[0].isupper()}


def full_path(option: str, name: Any) -> str:
    """The import path that a class option's value stands for."""
    require(isinstance(name, str), f"{option} must name a class, not {name!r}.")
    names = _short_names(CLASS_OPTIONS[option])
    require(
        "." in name or name in names,
        f"{option}: no class has the short name {name!r}.{suggestion(name, names)} "
        "Name your own class by its import path, such as my_module.MyClass.",
    )
    return names.get(name, name)


def import_class(path: str) -> Any:
    module, _, name = path.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{path} cannot be imported: {error}. Check the spelling, and that its module is installed "
            "or in the current folder."
        ) from error


def options_of(constructor: Any) -> dict[str, Any]:
    """A constructor's arguments and defaults, with those that its ``**kwargs`` hand on to base classes."""
    bases = inspect.getmro(constructor) if inspect.isclass(constructor) else ()
    defaults: dict[str, Any] = {}
    for function in [vars(base)["__init__"] for base in bases[:-1] if "__init__" in vars(base)]:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        for parameter in parameters:
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                defaults.setdefault(parameter.name, parameter.default)
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return defaults


def source_digest(path: str) -> str:
    """A hash of the files that define a class and its bases."""
    found = import_class(path)
    digest = hashlib.sha256()
    for part in inspect.getmro(found) if inspect.isclass(found) else [found]:
        file = getattr(inspect.getmodule(part), "__file__", None)
        digest.update(Path(file).read_bytes() if file else b"")
    return digest.hexdigest()
