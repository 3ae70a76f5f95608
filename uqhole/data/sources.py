"""From a built-in name or a path to its examples."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from uqhole.data.examples import Examples
from uqhole.data.readers import arrays, formats, images, tables
from uqhole.data.readers.built_in import BUILT_IN, Split
from uqhole.data.readers.columns import Columns
from uqhole.data.readers.held import Held
from uqhole.data.readers.memo import read_once
from uqhole.data.readers.numerals import Mark
from uqhole.errors import UserError, listed, require, suggestion
from uqhole.text import fold


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uqhole"


def default_root() -> Path:
    return Path(os.environ.get("UQHOLE_DATA") or cache_folder())


def short_name(source: str) -> str:
    """What results call a source: its built-in name, or its file's stem."""
    return str(source) if isinstance(source, Held) or source in BUILT_IN else Path(source).stem


@dataclass
class Reader:
    """Reads sources under one set of options. The first table that it reads must be the training file."""

    root: Path
    target: str | None = None
    group: str | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    decimal: Mark | None = None
    image_size: int = 32
    columns: Columns | None = None

    def read(self, source: str, split: Split, labelled: bool = False) -> Examples:
        """One split of a built-in set, or all of a file, a folder or data in memory."""
        if isinstance(source, Held):
            examples = self._read_held(source, split, labelled)
        elif source in BUILT_IN:
            examples = BUILT_IN[source](split, self.root)
        else:
            examples = self._read_path(source, split, labelled)
        require(
            examples.labels is not None or not labelled,
            f"{source} has no labels. Arrays need a `y`, "
            "and a folder needs every image in a class's subfolder.",
        )
        return examples

    def _read_held(self, source: Held, split: Split, labelled: bool) -> Examples:
        if isinstance(source.content, dict):
            return arrays.read_examples(source, self.group, source.content)
        return self._read_table(tables.Table(source, self.decimal, True), split, labelled)

    def _read_path(self, source: str, split: Split, labelled: bool) -> Examples:
        path = self._locate(source)
        suffix = path.suffix.lower()
        if path.is_dir():
            require(self.image_size > 0, f"data.image_size must be at least 1, not {self.image_size}.")
            return read_once(images.read_folder, path, self.image_size, *images.list_images(path))
        if suffix in tables.SUFFIXES:
            return self._read_table(read_once(tables.Table, path, self.decimal, True), split, labelled)
        if suffix == ".npz":
            return read_once(arrays.read_examples, path, self.group)
        require(
            suffix == ".mat",
            f"{path} is not in a format that uqhole reads. Save it as CSV, TSV, Parquet or NPZ, "
            "or give a folder of images or an SVHN-layout .mat file.",
        )
        return read_once(formats.read_svhn, path)

    def _locate(self, source: str) -> Path:
        for path in (Path(source).expanduser(), self.root / source):
            if source and path.exists():
                return path
        beside = map(str, Path(source).parent.glob("*"))
        raise UserError(
            f"{source!r} is neither a built-in data set ({', '.join(BUILT_IN)}) nor a file, here or under "
            f"{self.root}.{suggestion(source, [*BUILT_IN, *beside])}"
        )

    def _read_table(self, table: tables.Table, split: Split, labelled: bool) -> Examples:
        if split == "train" and self.columns is None:
            self.columns = self._choose_columns(table)
        require(self.columns, f"{table.path} is a table, but the model was not trained on one.")
        assert self.columns and self.target
        labels = groups = None
        as_text = fold(self.target) in map(fold, self.categorical)
        if labelled:
            labels = table.labels(table.find(self.target, "data.target"), as_text)
            if self.group and fold(self.group) in table.columns:
                table.refuse(
                    fold(self.group), table.is_missing(fold(self.group)), "the group is missing. Fill it in."
                )
                groups = table.words(fold(self.group)).astype(str)
        elif fold(self.target) in table.columns:  # only to be shown beside the predictions
            labels = table.columns[fold(self.target)].astype("string").fillna("").to_numpy(str)
        return Examples(self.columns.encode(table), labels, groups, categorical=len(self.columns.categories))

    def _choose_columns(self, table: tables.Table) -> Columns:
        if self.target is None and "target" in table.columns:
            self.target = "target"
        require(
            self.target,
            f"{table.path} is a table: name the column to predict with data.target. "
            f"Its columns are {listed(table.titles.values())}.",
        )
        roles: dict[str, list[str]] = {
            "target": [str(self.target)],
            "group": [self.group] if self.group else [],
            "ignore": self.ignore,
        }
        unused = [table.find(name, f"data.{role}") for role, names in roles.items() for name in names]
        return Columns.of(table, unused, [table.find(name, "data.categorical") for name in self.categorical])
