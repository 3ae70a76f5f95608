"""Merges layers of options under their dotted names.

``{"model": "uqhole.MCDropout", "model.samples": 30}`` is the one form that flags, config files,
checkpoints and a sweep's overrides all take before they are merged.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.config.naming import is_estimator, is_named, to_plain
from uqhole.config.plugins import CLASS_OPTIONS, full_path, import_class, options_of
from uqhole.config.yaml_text import parse_yaml, read_yaml
from uqhole.errors import UserError, require, suggestion

Settings = dict[str, Any]

DEFAULTS: Settings = {
    "model": "uqhole.DeepEnsemble",
    "data": "uqhole.DataModule",
}
SECTIONS = ("model", "data", "trainer")


def flatten(config: Mapping[str, Any], prefix: str = "") -> Settings:
    """Put a nested config under dotted names, without ``class_path`` and ``init_args``."""
    flat: Settings = {}
    for key, value in config.items():
        parts = f"{prefix}.{key}".split(".")
        name = ".".join(part for part in parts if part not in ("", "class_path", "init_args"))
        if isinstance(value, partial) or (is_estimator(value) and not isinstance(value, type)):
            value = to_plain(value, exact=True)
        holds_options = name in SECTIONS or parts[-1] == "init_args"
        if isinstance(value, dict) and all(isinstance(k, str) for k in value) and (value or holds_options):
            flat |= flatten(value, name)
        elif not (value is None and holds_options):
            flat[name] = value
    return flat


def nest(settings: Settings) -> dict[str, Any]:
    """Make the nested config that jsonargparse reads."""
    inner: dict[str, Settings] = {}
    config = {key: value for key, value in settings.items() if "." not in key}
    for key, value in settings.items():
        head, dot, rest = key.partition(".")
        if dot:
            inner.setdefault(head, {})[rest] = value
    for head, options in inner.items():
        arguments = nest(options)
        if isinstance(config.get(head), str):
            unchecked = {"dict_kwargs": arguments.pop("dict_kwargs")} if "dict_kwargs" in arguments else {}
            arguments = {"class_path": config[head], "init_args": arguments, **unchecked}
        config[head] = arguments
    return config


def _option_under(key: str, parent: str) -> str | None:
    return key.removeprefix(f"{parent}.").split(".")[0] if key.startswith(f"{parent}.") else None


def plain_value(value: Any, option: str) -> Any:
    """Put classes, paths, tuples and NumPy's numbers, as Python callers give them, in YAML's terms."""
    if isinstance(value, np.generic | np.ndarray | pd.Series | pd.Index):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain_value(item, option) for item in value]
    if isinstance(value, dict):
        return {key: plain_value(item, option) for key, item in value.items()}
    plain = to_plain(value, exact=True)
    if not is_named(plain):
        require(
            not (inspect.isfunction(value) or inspect.isclass(value)),
            f"{option} is {plain['unnamed'] if isinstance(plain, dict) else value}, which a config cannot "
            "name. Define it at the top level of a module or a cell.",
        )
        return value  # for the parser, which knows what the option takes
    return plain["class_path"] if isinstance(plain, dict) and plain.keys() == {"class_path"} else plain


def merge(*layers: Settings) -> Settings:
    """Merge layers so that later ones win. A new class keeps the options that it shares with the old."""
    merged: Settings = {}
    for layer in layers:
        for key in sorted(layer, key=lambda key: key.count(".")):
            value, shared = plain_value(layer[key], key), []
            if key in CLASS_OPTIONS and value is not None:
                value = full_path(key, value)
                shared = list(options_of(import_class(value)))
            elif key.endswith(".estimator") and str(value).startswith("sklearn."):
                shared = list(options_of(import_class(value)))
            if value != merged.get(key, ...):
                merged = {k: v for k, v in merged.items() if _option_under(k, key) in (None, *shared)}
            merged[key] = value
    return merged


def check_names(settings: Settings, parent: str, known: list[str], owner: str) -> None:
    """Refuse an option under ``parent`` that ``owner`` does not take."""
    for key in settings:
        name = _option_under(key, parent) if parent else key.split(".")[0]
        if name not in (None, "dict_kwargs", *known):
            raise UserError(
                f"{key}: {owner} has no option {name!r}.{suggestion(str(name), known)} "
                f"Its options are {', '.join(known) or 'none'}."
            )


def from_flags(flags: list[str]) -> tuple[list[Settings], list[str]]:
    """Read config files, then flags, as layers. Also returns the flags in jsonargparse's own syntax."""
    files: list[Settings] = []
    options: list[Settings] = []
    others: list[str] = []
    words = iter(flags)
    for word in words:
        key, equals, text = word.lstrip("-").partition("=")
        require(word.startswith("-"), f"{word!r} is not an option. Write options as --name value.")
        if key in ("h", "help", "print_config"):
            others.append(word)
            continue
        value = text if equals else next(words, None)
        if key.endswith(".help"):
            owner = key.removesuffix(".help")
            others.append(f"--{key}")
            if value:
                others.append(full_path(owner, value) if owner in CLASS_OPTIONS else value)
            continue
        require(value is not None and not value.startswith("--"), f"--{key} needs a value.")
        assert value is not None
        if key in ("c", "config"):
            files.append(flatten(read_yaml(Path(value))))
        elif key.endswith("+") or key.startswith("trainer.callbacks"):
            others += [f"--{key}", value]
        else:
            options.append(flatten({key: _flag_value(key, value)}))
    return files + options, others


def _flag_value(key: str, text: str) -> Any:
    if key in (*SECTIONS, *CLASS_OPTIONS) and text.endswith((".yaml", ".yml")):
        return read_yaml(Path(text))
    # Other text waits for jsonargparse, which knows whether the option wants a number or a name.
    return parse_yaml(text, f"--{key}") if text.startswith(("[", "{")) or text == "null" else text
