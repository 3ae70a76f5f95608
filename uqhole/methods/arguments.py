"""A method's constructor arguments: noting them, and making the method again from a checkpoint."""

import inspect
from collections.abc import Mapping
from typing import Any

from uqhole.config.naming import from_plain, is_named
from uqhole.config.parser import instantiate
from uqhole.config.plugins import import_class
from uqhole.description import Picture
from uqhole.errors import UserError, require
from uqhole.storage.checkpoints import METHOD, Checkpoint


def constructor_calls(instance: object) -> list[dict[str, Any]]:
    """The arguments of each ``__init__`` that is running for this instance, from the base class's outward."""
    calls = []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name != "__init__":
            continue
        names, _, others, values = inspect.getargvalues(frame)
        if names and values.get(names[0]) is instance:
            named = {name: values[name] for name in names[1:] if name in values}
            calls.append(named | dict(values.get(others or "", {})))
    return calls


def _chosen_class(asked: type, stored: str, checkpoint: Checkpoint) -> Any:
    """The class that ``load_from_checkpoint`` was called on, or the subclass of it that was stored."""
    if stored.rpartition(".")[2] in (base.__name__ for base in asked.__mro__):
        return asked
    found = import_class(stored)
    require(
        inspect.isclass(found) and issubclass(found, asked),
        f"{checkpoint.path} holds a {stored}, not a {asked.__name__}. Load it with that class.",
    )
    return found


def remake(asked: type, checkpoint: Checkpoint, overrides: dict[str, Any]) -> Any:
    """The checkpoint's method, not yet built. ``overrides`` replace its stored arguments."""
    of_run = checkpoint.is_of_run
    stored = checkpoint.record["config"]["model"] if of_run else checkpoint.content[METHOD]
    chosen = _chosen_class(asked, stored["class_path"], checkpoint)
    kept = {name: value for name, value in stored.get("init_args", {}).items() if name not in overrides}
    if of_run:  # only the parser knows the types that a config's values stand for
        return chosen(**instantiate("model", stored | {"init_args": kept}).given_arguments | overrides)
    arguments = {}
    for name, value in kept.items():
        mend = f"Give it again: load_from_checkpoint(path, {name}=...)."
        require(is_named(value), f"{checkpoint.path} lacks its {name}, which had no import path. {mend}")
        try:
            arguments[name] = from_plain(value)
        except UserError as error:
            raise UserError(f"The {name} of {checkpoint.path}: {error} {mend}") from error
    return chosen(**arguments | overrides)


def wanted_picture(arguments: Mapping[str, Any]) -> Picture | None:
    """What a method with these plain arguments wants of its images, if its backbone says."""
    backbone = arguments.get("backbone")
    if not (isinstance(backbone, dict) and "class_path" in backbone):
        return None
    says = getattr(import_class(backbone["class_path"]), "picture_for", None)
    return says(**backbone.get("init_args", {})) if says else None
