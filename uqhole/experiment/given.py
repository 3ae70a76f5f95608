"""Options from Python that hold DataFrames or arrays, made into a config that can be stored and repeated."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from uqhole.data.readers.held import Held, hold, hold_each, is_data, save
from uqhole.errors import UserError
from uqhole.experiment.launch import SOURCES
from uqhole.storage.folders import fresh_folder


class DataFiles:
    """Puts data in memory into ``data/`` in the result folder. ``out`` is that folder, once it is known."""

    def __init__(self, out: str | Path | None, command: str, target: str | None) -> None:
        self.out, self.command, self.target = out, command, target
        self._made: list[Path] = []

    def replaced(self, options: Any, option: str = "", in_grid: bool = False) -> Any:
        """The options, nested or dotted, with a path in the place of each set of examples."""
        *parents, last = (part for part in option.split(".") if part != "init_args")
        if parents[-1:] == ["data"] and last in SOURCES:
            if in_grid and isinstance(options, list):
                return [self.replaced(value, option) for value in options]
            if last == "ood" and (is_data(options) or isinstance(options, list | tuple | Mapping)):
                return [self._path(source) for source in hold_each(options)]
            if is_data(options):
                return self._path(hold(options, "train" if last == "dataset" else last, self.target))
        if not isinstance(options, Mapping):
            return options
        in_grid = in_grid or option == ".grid"
        return {key: self.replaced(value, f"{option}.{key}", in_grid) for key, value in options.items()}

    def _path(self, source: str) -> str:
        if not isinstance(source, Held):
            return source
        if not self.out:
            self.out = fresh_folder(self.command)
            self._made.append(self.out)
        folder = Path(self.out).expanduser().absolute() / "data"
        before = {folder, *folder.rglob("*")} if folder.exists() else set()
        path = save(source, folder)
        self._made += [part for part in (folder, path.parent, path) if part not in before]
        return str(path)

    @contextmanager
    def kept_unless_refused(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            for path in reversed(self._made):
                with suppress(OSError):  # a folder that holds more
                    path.unlink() if path.is_file() else path.rmdir()
            raise


def option_in(layers: list[Any], name: str) -> Any:
    """The last value that nested or dotted options give to this name, such as ``data.target``."""

    def found(options: Any, prefix: str) -> Iterator[Any]:
        for key, value in options.items() if isinstance(options, Mapping) else ():
            if (option := f"{prefix}.{key}".replace(".init_args", "")) == f".{name}":
                yield value
            else:
                yield from found(value, option)

    return [None, *(value for layer in layers for value in found(layer, ""))][-1]
