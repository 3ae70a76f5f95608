"""Reads YAML as people write and save it."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from uqhole.core.text import decode
from uqhole.errors import UserError, require
from uqhole.storage.migrations.configs import lift_config

MAX_BYTES = 10_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 50


class _Loader(yaml.SafeLoader):
    """Reads ``1e-3`` as a number and a date as text, and refuses a repeated key rather than drop one."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if not hasattr(node, "checked"):  # merging with << repeats keys on purpose
            node.checked = True  # type: ignore[attr-defined]
            seen: set[Hashable] = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        super().flatten_mapping(node)
        if len(node.value) > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem="too many merged keys", problem_mark=node.start_mark)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _check_extent(content: Any, source: str) -> None:
    """Refuse content that is too large or deep, as aliases let a short text stand for endless ones."""
    level, count = [content], 0
    for _ in range(MAX_DEPTH):
        holders = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        count += sum(map(len, holders))
        require(count <= MAX_VALUES, f"{source} has more than {MAX_VALUES:,} values. Make it smaller.")
        level = [value for holder in holders for value in holder]
    require(not level, f"{source} is nested more than {MAX_DEPTH} deep. Flatten it.")


def parse_yaml(text: str, source: str) -> Any:
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}, is not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from error
    except RecursionError:
        raise UserError(f"{source} is nested more than {MAX_DEPTH} deep. Flatten it.") from None
    _check_extent(content, source)
    return content


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the options in a config file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        require(len(content) <= MAX_BYTES, f"{path} is over {MAX_BYTES:,} bytes, so it is not a config.")
        options = parse_yaml(text := decode(content)[0], str(path))
    except OSError as error:
        raise UserError(
            f"The config {path} cannot be read: {error.strerror}. "
            "Check the path; `uqhole configs DIR` copies the shipped configs."
        ) from error
    except UnicodeError as error:
        raise UserError(f"The config {path} is not text. Save it as UTF-8.") from error
    require(options is not None, f"The config {path} is empty. Write its options, or leave it out.")
    require(
        isinstance(options, dict) and all(isinstance(key, str) for key in options),
        f"The config {path} must map option names to values, as in `trainer: {{max_epochs: 10}}`.",
    )
    return lift_config(options, text)
