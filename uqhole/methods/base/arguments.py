"""A method's constructor arguments: noting them, and making the method again from a checkpoint."""

import inspect
from collections.abc import Mapping
from typing import Any

from uqhole.config.naming import from_plain, is_named, path_of
from uqhole.config.parser import instantiate
from uqhole.config.plugins import import_class
from uqhole.config.trust import Trust, as_names, require_trusted
from uqhole.core.description import Picture, Tokens
from uqhole.errors import UserError, require
from uqhole.storage.checkpoints import Checkpoint


def constructor_calls(instance: object) -> list[dict[str, Any]]:
    """List the arguments of each running ``__init__`` of this instance, from the base class's outward."""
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


def _has_name(path: str, found: type) -> bool:
    return path.rpartition(".")[2] == found.__name__


def _chosen_class(asked: type, stored: str, checkpoint: Checkpoint) -> Any:
    """Choose the class that ``load_from_checkpoint`` was called on, or its subclass that was stored."""
    if any(_has_name(stored, base) for base in asked.__mro__):
        return asked
    found = import_class(stored)
    require(
        inspect.isclass(found) and issubclass(found, asked),
        f"{checkpoint.path} holds a {stored}, not a {asked.__name__}. Load it with that class.",
    )
    return found


def _again(name: str) -> str:
    return f"Give it again: load_from_checkpoint(path, {name}=...)."


def remake(asked: type, checkpoint: Checkpoint, overrides: dict[str, Any], trust: Trust) -> Any:
    """Make the checkpoint's method, not yet built. ``overrides`` replace its stored arguments."""
    stored = checkpoint.entry
    kept = {name: value for name, value in stored["init_args"].items() if name not in overrides}
    for name, value in kept.items():
        require(
            is_named(value), f"{checkpoint.path} lacks its {name}, which had no import path. {_again(name)}"
        )
    paths = [
        path for base in asked.__mro__ if _has_name(stored["class_path"], base) and (path := path_of(base))
    ]
    # A class with no import path is the caller's, and has the stored name; a run's never lacks one.
    is_unnamed = not paths and _has_name(stored["class_path"], asked) and not checkpoint.run
    stored = {"class_path": paths[0] if paths else stored["class_path"], "init_args": kept}
    require_trusted(
        stored | {"class_path": "uqhole.Predictor"} if is_unnamed else stored,
        [*as_names(trust), *paths],
        checkpoint.path,
    )
    chosen = _chosen_class(asked, stored["class_path"], checkpoint)
    if checkpoint.run:  # only the parser knows the types that a config's values stand for
        return chosen(**instantiate("model", stored).given_arguments | overrides)
    arguments = {}
    for name, value in kept.items():
        try:
            arguments[name] = from_plain(value)
        except UserError as error:
            raise UserError(f"The {name} of {checkpoint.path}: {error} {_again(name)}") from error
    return chosen(**arguments | overrides)


def wanted_inputs(arguments: Mapping[str, Any]) -> Picture | Tokens | None:
    """Ask the backbone in these plain arguments what it wants of its images or texts, if anything."""
    backbone = arguments.get("backbone")
    if not (isinstance(backbone, dict) and "class_path" in backbone):
        return None
    kind = import_class(backbone["class_path"])
    says = getattr(kind, "picture_for", getattr(kind, "tokens_for", None))
    return says(**backbone.get("init_args", {})) if says else None
