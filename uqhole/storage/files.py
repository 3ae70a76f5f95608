"""Reads and writes result files. Each is renamed into place, so that none is ever half there."""

import glob
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock

from uqhole.errors import UserError, require
from uqhole.storage import ledger

FORMAT = 3
"""The version of result folders and checkpoints."""

YAML_MARK = "# Written by uqhole, format"
# A spreadsheet runs a cell that starts with one of these; an apostrophe in front keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Free some space or choose another --out, and run the command again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of ``path`` if the block succeeds."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several processes may write one file. A killed one's scratch is known by the lock that it let go.
        for other in path.parent.glob(f".*.{glob.escape(path.name)}"):
            if other.name.removesuffix(path.name).strip(".").isdigit():
                with suppress(OSError), _holding(other, timeout=0):
                    pass
        with _holding(scratch):
            scratch.touch()
            yield scratch
            if open_ledger := ledger.current():
                open_ledger.record(path)
            scratch.replace(path)


@contextmanager
def _holding(scratch: Path, timeout: float = -1) -> Iterator[None]:
    """Lock a scratch file for the block, and then remove both it and its lock."""
    lock = Path(f"{scratch}.lock")
    held = FileLock(lock).acquire(timeout)
    try:
        with held:
            try:
                yield
            finally:
                scratch.unlink(missing_ok=True)
    finally:
        lock.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_yaml(path: Path, content: Any) -> None:
    write_text(path, f"{YAML_MARK} {FORMAT}\n" + yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write strict JSON that records the format. An undefined number is null."""
    write_text(path, json.dumps({"format": FORMAT, **_without_nan(content)}, indent=2) + "\n")


def check_format(version: Any, path: Path) -> None:
    require(isinstance(version, int), f"{path} was not written by uqhole: it records no format version.")
    require(
        version <= FORMAT, f"{path} has format {version}, from a newer uqhole. Upgrade uqhole to open it."
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Run the command that made it again.") from error
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return content


def is_whole_json(path: Path) -> bool:
    try:
        return bool(read_json(path))
    except UserError:
        return False


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_csv(path: Path, table: pd.DataFrame) -> None:
    texts = {name: table[name].map(_as_text) for name in table.select_dtypes(exclude="number")}
    with replacing(path) as scratch:
        table.assign(**texts).to_csv(scratch, index=False)


def is_whole_csv(path: Path, rows: int | None) -> bool:
    """Say whether a file has all of its ``rows``; or, if their number is unknown, ends with a whole one."""
    content = path.read_bytes() if path.is_file() else b""
    return content.endswith(b"\n") and content.count(b"\n") > (rows or 0)


def read_csv(path: Path, names: list[str], rows: int | None = None) -> pd.DataFrame:
    """Read a table that ``write_csv`` wrote. The columns ``names`` stay text, even "NA" or "007"."""
    try:
        if not is_whole_csv(path, rows):
            raise ValueError("it is missing, or cut off")
        gaps = {column: [""] for column in pd.read_csv(path, nrows=0) if column not in names}
        table = pd.read_csv(path, dtype=dict.fromkeys(names, str), keep_default_na=False, na_values=gaps)
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Run the command that made it again.") from error
    return table.assign(**{name: table[name].str.removeprefix("'") for name in names if name in table})
