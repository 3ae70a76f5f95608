"""From a built-in name or a path to its examples."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from uqhole.core.description import Tokens
from uqhole.core.text import fold
from uqhole.data.examples import Examples
from uqhole.data.grouping import search, without
from uqhole.data.labels import FEW_CLASSES, TRUTHS, one_spelling, unify
from uqhole.data.lazy import Streaming
from uqhole.data.readers import arrays, formats, images, masks
from uqhole.data.readers.built_in import BUILT_IN, Split
from uqhole.data.readers.in_memory import InMemory, Source
from uqhole.data.readers.legend import Legend, MaskOptions
from uqhole.data.readers.memo import read_once
from uqhole.data.tables import table as tables
from uqhole.data.tables.calendars import calendar_of, numbering_of, read_days
from uqhole.data.tables.columns import Columns
from uqhole.data.tables.dates import Calendar
from uqhole.data.tables.missing import doubtful_code
from uqhole.data.tables.roles import group_column, numbered_groups, time_column
from uqhole.data.tables.sheets import MISSING
from uqhole.data.tables.style import Style
from uqhole.data.tables.totals import without_totals
from uqhole.data.tables.usable import is_prose
from uqhole.data.text.texts import Texts
from uqhole.errors import UserError, listed, notify, require, suggestion
from uqhole.metrics.dependence import Dependence
from uqhole.storage.cache import cache_folder

Use = Literal["learn", "detect", "predict"]
"""What examples are read for. To learn from or to score, they need labels. To predict, every row counts."""
SplitRule = Literal["random", "group", "time"]


def default_root() -> Path:
    return Path(os.environ.get("UQHOLE_DATA") or cache_folder())


def short_name(source: Source) -> str:
    """Give the name that results use for a source: its given or built-in name, or its file's stem."""
    return source.name if isinstance(source, InMemory) else tables.uncompressed(Path(source)).stem


@dataclass
class Reader:
    """Reads sources under one set of options. The first table that it reads must be the training file."""

    root: Path
    target: str | None = None
    group: str | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    style: Style = field(default_factory=Style)
    image_size: int = 32
    numeric: list[str] = field(default_factory=list)
    regresses: bool = False
    sequences: bool | None = None
    drop_unlabelled: bool = False
    columns: Columns | None = None
    interpolation: str = "bilinear"
    streaming: Streaming = field(default_factory=Streaming)
    keep_extremes: bool = False
    as_written: bool = False
    time: str | None = None
    split: SplitRule | None = "random"
    other_targets: list[str] = field(default_factory=list)
    text: list[str] | None = None
    text_encoder: str | None = None
    tokens: Tokens | None = None
    takes_slips: bool = False
    """Whether a stray word among numbers makes a column categories, where it is otherwise an error."""
    found: Dependence | None = None
    """What reading the training table showed that a split must keep together."""
    mask_options: MaskOptions = field(default_factory=MaskOptions)
    legend: Legend | None = None
    """What the training folder's masks showed, as ``columns`` has for a table."""

    @property
    def side(self) -> images.Side:
        return tuple(self.legend.size) if self.legend else self.image_size

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def chooses_split(self) -> bool:
        return self.split in (None, "group") and not (self.group or self.time)

    def has_masks(self, source: Source) -> bool:
        return isinstance(source, str) and any(
            map(masks.has_masks, (Path(source).expanduser(), self.root / source))
        )

    def table(self, source: Source, use: Use = "learn") -> tables.Table | None:
        """Read the source's columns as they are written, if it is a table."""
        style = replace(self.style, later=self.columns is not None)
        if isinstance(source, InMemory):
            if isinstance(source.content, dict):
                return None
            table = tables.Table(source, style, None, use == "predict")
        elif source not in BUILT_IN and self._is_table(path := self._locate(source), "train"):
            style = replace(style, columns=tuple((self.columns and self.columns.header) or style.columns))
            table = read_once(tables.Table, path, style, self.target, use == "predict")
        else:
            return None
        return table if use == "predict" or self.keep_extremes else without_totals(table)

    def read(self, source: Source, split: Split, use: Use = "detect") -> Examples:
        """Read one split of a built-in set, or all of a file, a folder or data in memory."""
        sequences = self.sequences if split == "train" else bool(self.sequences)  # a guess is announced once
        if isinstance(source, InMemory) and (table := self.table(source, use)):
            examples = self._read_table(table, split, use)
        elif isinstance(source, InMemory):
            examples = arrays.read_examples(
                source.name, self.group, sequences, self.streaming, source.content
            )
        elif source in BUILT_IN:
            examples = BUILT_IN[source](split, self.root)
        else:
            examples = self._read_path(self._locate(source), split, use, sequences)
        require(
            examples.labels is not None or use != "learn",
            f"{source} has no labels. Arrays need a `y`, "
            "and a folder needs every image in a class's subfolder, or masks/ beside images/.",
        )
        require(
            self.legend or replace(self.mask_options, image_size=None) == MaskOptions(),
            f"data.ignore_label and data.class_names are for a folder with images/ and masks/, and {source} "
            "is none. Remove them.",
        )
        require(
            self.columns or not self.style.missing,
            f"data.missing applies to tables, and {source} is none. Put NaN in the place of each code.",
        )
        return self.with_unified_labels(examples, source) if use == "learn" else examples

    def with_unified_labels(self, examples: Examples, source: Source) -> Examples:
        labels = examples.labels
        if labels is None or labels.dtype.kind != "U" or examples.masks:
            return examples
        unified = one_spelling(labels, str(source), self.style.case_sensitive)
        return examples if (unified == labels).all() else replace(examples, labels=unified)

    def _read_path(self, path: Path, split: Split, use: Use, sequences: bool | None) -> Examples:
        suffix = path.suffix.lower()
        if path.is_dir():
            require(self.image_size > 0, f"data.image_size must be at least 1, not {self.image_size}.")
            if self.legend or (split == "train" and masks.has_masks(path)):
                how = self.mask_options, self.regresses, (self.interpolation, self.streaming)
                examples, self.legend = masks.read_masked(path, self.legend, *how)
                groups = (
                    masks.groups_of(examples.files, self.group) if self.group and use == "learn" else None
                )
                return examples if groups is None else replace(examples, groups=groups)
            options = self.image_size, self.interpolation, self.streaming
            return read_once(images.read_folder, path, *options, *images.list_images(path))
        if suffix in images.SUFFIXES and split != "train":
            return images.read_each([path], self.side, self.interpolation)
        if suffix == ".npz":
            return read_once(arrays.read_examples, path, self.group, sequences, self.streaming)
        if self._is_table(path, split):
            read = read_once(_read_file, path, replace(self), split, use)
            examples, self.columns, self.target, self.found = read
            return examples
        if suffix == ".npy":
            labels = arrays.labels_beside(path)
            return read_once(arrays.read_npy_examples, path, labels, sequences, self.streaming)
        require(
            suffix == ".mat",
            f"{path} is not in a format that uqhole reads. Save it as CSV, Excel's xlsx, JSON Lines, Parquet "
            "or NPZ, or give a folder of images or an SVHN-layout .mat file.",
        )
        return read_once(formats.read_svhn, path)

    def _is_table(self, path: Path, split: Split) -> bool:
        """Tell whether a path is a table. A .npy file is one if its labels must be among its columns."""
        if path.suffix.lower() != ".npy" or self.columns:
            return tables.is_table(path) and not path.is_dir()
        return split == "train" and bool(self.target or self.style.columns or not arrays.labels_beside(path))

    def _locate(self, source: str) -> Path:
        for path in (Path(source).expanduser(), self.root / source):
            if source and path.exists():
                return path
        beside = map(str, Path(source).parent.glob("*"))
        raise UserError(
            f"{source!r} is neither a built-in data set ({', '.join(BUILT_IN)}) nor a file, here or under "
            f"{self.root}.{suggestion(source, [*BUILT_IN, *beside])}"
        )

    def _read_table(self, table: tables.Table, split: Split, use: Use) -> Examples:
        chooses, labelled = split == "train" and self.columns is None, use == "learn"
        require(chooses or self.columns, f"{table.path} is a table, but the model was not trained on one.")
        if self.target is None and "target" in table.columns:
            self.target = "target"
        require(
            self.target,
            f"{table.path} is a table: name the column to predict with data.target. "
            f"Its columns are {listed(table.titles.values())}.",
        )
        target = table.find(str(self.target), "data.target") if labelled else fold(self.target)
        others = self.columns.targets[1:] if self.columns else self.other_targets
        others = [table.find(name, "data.target") if labelled else fold(name) for name in others]
        for name in (target, *others) if labelled and (self.drop_unlabelled or self.style.missing) else ():
            table = _with_labels(table, name)
        self.columns = self.columns or self._choose_columns(table, target, others, labelled)
        as_text = self.columns.coded_target or target in map(fold, self.categorical)
        labels = groups = times = None
        if labelled:
            mark = self.columns.mark_of(table, target) if not as_text and table.is_numeric(target) else "."
            labels = _several(table, [target, *others]) if others else table.labels(target, as_text, mark)
            if self.style.missing is None and not self.keep_extremes and table.lines is not None:
                self._refuse_codes(table, [target, *others], labels)
            if self.group and (group := fold(self.group)) in table.columns:
                table.refuse(group, table.is_missing(group), "the group is missing. Fill it in.")
                groups = table.words(group, bool(self.style.case_sensitive)).astype(str)
            elif not self.group and split == "train" and fold(self.columns.group or "") in table.columns:
                groups = numbered_groups(table, fold(self.columns.group or ""))
            if split == "train" and self.columns.time:
                times = _times(table, fold(self.columns.time), self.columns)
                times = np.nan_to_num(times, nan=np.nanmin(times))  # a row with no time is the earliest
        elif others:
            with suppress(UserError):
                labels = _several(table, [table.find(name, "") for name in (target, *others)])
        elif target in table.columns:
            labels = _labels_to_show(table, target, as_text, self.columns)
        inputs, unknown = self.columns.encode(table)
        if labelled and self.columns.numeric and (gappy := inputs[:, 0].isnan().numpy()).any():
            _notify_of_empty_rows(table.only(gappy), self.columns)
        origin = None if table.rows[-1] == table.size - 1 else torch.from_numpy(table.rows)
        categorical = len(self.columns.categories) + self.columns.text_width
        texts = tuple(
            table.columns[name].astype("string").to_numpy(object, na_value="")
            for name in self.columns.text_names
        )
        examples = Examples(
            inputs,
            labels,
            groups,
            origin=origin,
            categorical=categorical,
            unknown=unknown,
            times=times,
            texts=texts,
        )
        if chooses and labelled and self.chooses_split and groups is None:
            taken = [target, *others, *map(fold, [*self.categorical, *self.numeric])]
            found = search(examples, self.columns, table, taken, self.regresses)
            # Dates already keep a series together, and with it the values that it lingers on.
            self.found = found if times is None or (found and (found.is_identifier or found.radius)) else None
            if self.found and isinstance(key := self.found.column, str):
                columns = replace(self.columns, group=table.titles[key])
                is_spare = self.found.is_identifier and not self.as_written and columns.inputs != [key]
                self.columns = without(key, columns) if is_spare else columns
                return self._read_table(table, split, use)
        return examples

    def _refuse_codes(self, table: tables.Table, names: list[str], labels: np.ndarray) -> None:
        """Stop at a quantity that a file may have written for a missing one."""
        for name, own in zip(names, labels.reshape(len(labels), -1).T, strict=True):
            is_quantity = own.dtype.kind in "if" and (self.regresses or len(np.unique(own)) > FEW_CLASSES)
            if is_quantity and (code := doubtful_code(own)) is not None:
                table.refuse(
                    name,
                    own == code,
                    f"{{}} could be a code for a missing value. If it is, set data.missing to [{code:.12g}], "
                    "which leaves its rows out. If it is a real value, set data.missing to [].",
                )

    def _choose_columns(self, table: tables.Table, target: str, others: list[str], labelled: bool) -> Columns:
        if self.style.columns and list(table.columns) != list(map(fold, self.style.columns)):
            notify(f"{table.path} has a header, so data.columns is not used.")
        roles = {
            "group": [self.group] if self.group else [],
            "ignore": [name for name in self.ignore if fold(name) not in map(fold, table.left_out)],
            "categorical": self.categorical,
            "numeric": self.numeric,
            "missing": [name for name, _ in self.style.missing or () if name],
        }
        group, ignore, categorical, numeric, _ = (
            [table.find(name, f"data.{role}") for name in names] for role, names in roles.items()
        )
        numeric = [*numeric, target] if self.regresses else numeric
        spoken_for = [target, *others, *categorical, *numeric]
        if not group and self.split in (None, "group") and (found := group_column(table, spoken_for)):
            group = [found]
            notify(
                f"{table.path}: the column {table.titles[found]!r} is an identifier that repeats, so it is "
                "no input, and its rows stay on one side of each split. Otherwise set data.split to random."
            )
        if self.text is None:
            free = sorted({*table.columns} - {*spoken_for, *group, *ignore})
            texts = [name for name in free if is_prose(table, name)]
        else:
            texts = [table.find(name, "data.text") for name in self.text]
        require(
            texts or not self.text_encoder,
            f"data.text_encoder is set, but {table.path} has no column of text. Name one in data.text.",
        )
        time = table.find(self.time, "data.time") if self.time else None
        unused = [target, *others, *group, *ignore]
        if time and table.is_numeric(time):
            is_date = not (self.as_written or time in numeric) and numbering_of(table, time, is_time=True)
            unused += [] if is_date else [time]  # such as a year or a step, which all future rows exceed
        columns = Columns.of(
            table, target, unused, categorical, numeric, self.as_written, texts, labelled, self.takes_slips
        )
        if not time and self.split in (None, "time"):
            time = time_column({name: _times(table, name, columns) for name in columns.recurring})
            if time:
                notify(
                    f"{table.path}: the latest rows by {table.titles[time]!r} are held out, as the model "
                    "will be used on later ones. Otherwise set data.split to random."
                )
        if texts:
            columns = replace(columns, texts=asdict(Texts.fit(table, texts, self.text_encoder, self.tokens)))
            notify(
                f"{table.path}: the columns {listed(table.titles[name] for name in texts)} are read as free "
                "text. To leave them out, set data.text to []."
            )
        titles = [table.titles.get(name, name) for name in (target, *others)] if others else []
        group_title = table.titles[group[0]] if group else None
        return replace(columns, targets=titles, group=group_title, time=time and table.titles[time])


def _several(table: tables.Table, names: list[str]) -> np.ndarray:
    """Read several targets as numbers [rows, targets]."""
    marks = table.marks(filter(table.is_numeric, names))
    known, each = {"no": 0, "yes": 1} | TRUTHS, []
    for name in names:
        own = table.labels(name, False, marks.get(name, "."))
        if own.dtype.kind == "U":
            own = np.array([known.get(word.lower(), -1) for word in own])
            table.refuse(name, own < 0, "{} is text, but several targets must be numbers, or yes and no.")
        each.append(own)
    return unify(np.stack(each, 1, dtype=np.result_type(int, *each)))


def _times(table: tables.Table, name: str, columns: Columns) -> np.ndarray:
    if name in columns.dates:
        return read_days(table, name, Calendar(**columns.dates[name]))
    return table.numbers(name) if table.is_numeric(name) else read_days(table, name, calendar_of(table, name))


def _read_file(
    path: Path, reader: Reader, split: Split, use: Use
) -> tuple[Examples, Columns | None, str | None, Dependence | None]:
    """Read a table's examples, with what that settles in the reader. A study's runs need this only once."""
    reader = replace(reader)
    table = reader.table(str(path), use)
    assert table
    return reader._read_table(table, split, use), reader.columns, reader.target, reader.found


def _with_labels(table: tables.Table, target: str) -> tables.Table:
    kept = ~table.is_missing(target, MISSING if table.is_numeric(target) else tables.NO_LABEL)
    if kept.all():
        return table
    require(kept.any(), f"{table.path}: no row has a {table.titles[target]!r}. Check data.target.")
    notify(f"{table.path}: rows with no label are left out: {(~kept).sum():,} of {len(kept):,}.")
    return table.only(kept)


def _labels_to_show(table: tables.Table, target: str, as_text: bool, columns: Columns) -> np.ndarray:
    """Read the labels to show beside predictions. Those that cannot be read stay as they are written."""
    with suppress(UserError):
        mark = "." if as_text else columns.mark_of(table, target)
        with suppress(UserError):
            return table.labels(target, as_text, mark)
        if not as_text and table.is_numeric(target):
            return table.numbers(target, mark)
    return table.columns[target].astype("string").fillna("").to_numpy(str)


def _notify_of_empty_rows(table: tables.Table, columns: Columns) -> None:
    if (is_empty := np.all([table.is_missing(name) for name in columns.inputs], axis=0)).any():
        notify(
            f"{table.path}: rows with no value in any input, such as row {table.rows[is_empty][0] + 1}, are "
            "read as typical examples. If they are units or a rule, remove them."
        )
