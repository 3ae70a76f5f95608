"""Options from Python that hold DataFrames or arrays, made into a config that can be stored and repeated."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.config.resolved import SOURCES
from uqhole.config.settings import Settings, flatten
from uqhole.core.text import fold
from uqhole.data.readers.in_memory import InMemory, Source, as_source, as_sources, is_data, save
from uqhole.data.tables.roles import group_column
from uqhole.data.tables.sheets import MISSING
from uqhole.data.tables.style import Style
from uqhole.data.tables.table import Table, with_time_index
from uqhole.data.tables.usable import is_prose, unusable_columns
from uqhole.errors import UserError, UserNotice
from uqhole.metrics.dependence import MANY_GROUPS
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.folders import fresh_folder

TRAINING = "train"


class DataFiles:
    """Puts data in memory into ``data/`` in the result folder. ``out`` is that folder, once it is known.

    A frame's columns that no run uses, such as people's names, are not written: see ``leave_out``.
    """

    def __init__(self, out: str | Path | None, command: str, target: str | None) -> None:
        self.out, self.command, self.target = out, command, target
        self._made: list[Path] = []
        self._frames: list[InMemory] = []
        self._named = 0
        self._left_out: dict[str, str] = {}
        self._kept: set[str] | None = None
        self._codes: dict[str, dict[Any, str]] = {}  # of identifiers that may split the rows

    def named(self, options: Any) -> Any:
        """Put a name in the place of each set of examples in nested or dotted options."""
        return self._mapped(options, self._name)

    def replaced(self, options: Any) -> Any:
        """Write each set of examples in the options to a file, and put its path in its place."""
        return self._mapped(options, self._path)

    def leave_out(self, runs: Iterable[Settings]) -> None:
        """Note the columns that all these runs ignore, by their ``named`` options or as unusable."""
        runs = list(runs) if self._frames else []
        if runs and runs[0].get("ckpt_path"):
            stored = Checkpoint.read(runs[0]["ckpt_path"])
            if table := (stored.record["preparation"] or {}).get("table"):
                roles = [
                    table["target"],
                    *table["columns"].get("targets", ()),
                    *_names(flatten(stored.run.get("config", {})), "group", "time"),
                    *_names(runs[0], "target", "group"),
                ]
                self._kept = {
                    *table["columns"]["numeric"],
                    *table["columns"]["categories"],
                    *map(fold, roles),
                }
                if (group := fold(table["columns"].get("group") or "")) not in self._kept:
                    self._codes = {group: {}}
        elif runs:
            ignored = set.intersection(*(set(map(fold, _names(run, "ignore"))) for run in runs))
            spoken_for = {
                name
                for run in runs
                for name in _names(run, "target", "group", "time", "categorical", "numeric", "text")
            }
            found = [
                _unusable(
                    frame,
                    {*spoken_for, *ignored, "target"},
                    any(run.get("data.text") is None for run in runs),
                )
                for frame in self._frames
                if frame.name == TRAINING
            ]
            self._left_out = dict.fromkeys(ignored, "")
            groups = any(
                run.get("data.split") in (None, "group") and not run.get("data.group") for run in runs
            )
            self._left_out |= {
                n: why for each in found for n, why in each.items() if all(n in other for other in found)
            }
            for frame in (frame for frame in self._frames if frame.name == TRAINING and groups):
                self._codes = {name: {} for name in _possible_groups(frame, spoken_for, self._left_out)}

    def _mapped(
        self, options: Any, convert: Callable[[Source], str], option: str = "", in_grid: bool = False
    ) -> Any:
        *parents, last = (part for part in option.split(".") if part != "init_args")
        if parents[-1:] == ["data"] and last in SOURCES:
            if in_grid and isinstance(options, list):
                return [self._mapped(value, convert, option) for value in options]
            if last == "ood" and (is_data(options) or isinstance(options, list | tuple | Mapping)):
                return [convert(source) for source in as_sources(options)]
            if is_data(options):
                return convert(as_source(options, TRAINING if last == "dataset" else last, self.target))
        if not isinstance(options, Mapping):
            return options
        in_grid = in_grid or option == ".grid"
        return {
            key: self._mapped(value, convert, f"{option}.{key}", in_grid) for key, value in options.items()
        }

    def _name(self, source: Source) -> str:
        if not isinstance(source, InMemory):
            return source
        if isinstance(source.content, pd.DataFrame):
            self._frames.append(source)
        self._named += 1
        return f"{source}_{self._named}"

    def _path(self, source: Source) -> str:
        if not isinstance(source, InMemory):
            return source
        if not self.out:
            self.out = fresh_folder(self.command)
            self._made.append(self.out)
        folder = Path(self.out).expanduser().absolute() / "data"
        before = {folder, *folder.rglob("*")} if folder.exists() else set()
        left_out: dict[str, str] = {}
        if isinstance(source.content, pd.DataFrame):
            frame, left_out = self._to_store(with_time_index(source.content), source.name)
            source = InMemory(source.name, frame)
        path = save(source, folder, left_out)
        self._made += [part for part in (folder, path.parent, path) if part not in before]
        return str(path)

    def _to_store(self, frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, dict[str, str]]:
        """Give the frame with codes for its identifiers, and the reason for each column that is left out."""
        titles = {str(title): fold(title) for title in frame.columns}
        left_out = {title: self._left_out[key] for title, key in titles.items() if key in self._left_out}
        if self._kept and self._kept & set(titles.values()):
            left_out = {title: "" for title, key in titles.items() if key not in self._kept}
        for title in [title for title in frame.columns if fold(title) in self._codes]:
            if name in (TRAINING, "val", "test"):
                frame = frame.copy()
                frame[title] = _coded(frame[title], self._codes[fold(title)])
                left_out.pop(str(title), None)
            else:
                left_out[str(title)] = ""
        return frame, left_out

    @contextmanager
    def kept_unless_refused(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            for path in reversed(self._made):
                with suppress(OSError):  # a folder that holds more
                    path.unlink() if path.is_file() else path.rmdir()
            raise


def _names(settings: Settings, *options: str) -> list[str]:
    """Give the columns that these options under ``data`` name."""
    values = (settings.get(f"data.{option}") for option in options)
    return [
        str(name)
        for value in values
        if value
        for name in (value if isinstance(value, list | tuple) else [value])
    ]


def _unusable(frame: InMemory, spoken_for: set[str], reads_text: bool) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore", category=UserNotice):  # reading its copy will say the same
        table = Table(frame, Style())
        found = {fold(title): reason for title, reason in unusable_columns(table, spoken_for).items()}
        return {name: reason for name, reason in found.items() if not (reads_text and is_prose(table, name))}


def _possible_groups(frame: InMemory, spoken_for: set[str], left_out: Iterable[str]) -> list[str]:
    """Find the column that is named like a group, or else the unused ones whose many values repeat."""
    with warnings.catch_warnings(action="ignore", category=UserNotice):
        table = Table(frame, Style())
        if named := group_column(table, {*map(fold, spoken_for), "target"}):
            return [named]
    unused = {name: table.present(name) for name in left_out if name in {*table.columns} - {*table.opaque}}
    return [name for name, own in unused.items() if MANY_GROUPS < own.nunique() < len(own) - MANY_GROUPS]


def _coded(column: pd.Series, codes: dict[Any, str]) -> pd.Series:
    """Replace each value by a code that is the same in every frame, and is never taken for a quantity."""
    for value in column.dropna().unique():
        codes.setdefault(value, value if str(value).strip().lower() in MISSING else f"group{len(codes)}")
    return column.astype(object).map(codes)


def option_in(layers: list[Any], name: str) -> Any:
    """Find the last value that nested or dotted options give to this name, such as ``data.target``."""

    def found(options: Any, prefix: str) -> Iterator[Any]:
        for key, value in options.items() if isinstance(options, Mapping) else ():
            if (option := f"{prefix}.{key}".replace(".init_args", "")) == f".{name}":
                yield value
            else:
                yield from found(value, option)

    return [None, *(value for layer in layers for value in found(layer, ""))][-1]
