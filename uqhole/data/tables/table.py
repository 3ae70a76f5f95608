"""A user's table: columns found by name, and read as numbers, dates or words with no silent guess."""

import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from uqhole.core.text import fold, tidy
from uqhole.data.labels import TRUTHS, unify
from uqhole.data.readers.formats import reading
from uqhole.data.readers.in_memory import InMemory
from uqhole.data.tables import dates, numerals, typed
from uqhole.data.tables.delimited import read_delimited
from uqhole.data.tables.frames import typed_column, with_mark
from uqhole.data.tables.missing import without_codes
from uqhole.data.tables.numerals import Mark
from uqhole.data.tables.sheets import MISSING, Sheet, blank_rows
from uqhole.data.tables.style import Style
from uqhole.errors import UserError, listed, notify, require, suggestion

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".data", ".dat"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), typed.read_json_lines),
    **dict.fromkeys((".parquet", ".pq"), typed.read_parquet),
    ".xlsx": typed.read_excel,
    ".npy": typed.read_matrix,
}

SPACE = " \t\r\n\u00a0\u200b\ufeff"
MARKS: tuple[Mark, Mark] = (".", ",")
NO_LABEL = set(MISSING) - {"none", "-"}  # "None" is often a class's name
LARGEST = 1e38  # that float32 holds
UNNAMED = re.compile(r"|unnamed: ?[\d.]+|__index_level_\d+__")
ROW_TIME = "row time"  # the title of dates that have none
_type_name = cache(str)  # which NumPy takes long to spell


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2", ".xz") else path


def is_table(path: Path) -> bool:
    return uncompressed(path).suffix.lower() in _READERS


def with_time_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Make an index of dates the first column, unless a column holds those dates already."""
    index, title = frame.index, str(frame.index.name or ROW_TIME)
    if not isinstance(index, pd.DatetimeIndex) or fold(title) in map(fold, frame.columns):
        return frame
    return frame.reset_index(names=title)


def _sheet(path: Path | InMemory, style: Style) -> Sheet:
    if isinstance(path, InMemory):
        frame: Any = path.content
        require(frame.size, f"{path} has no rows, or no columns.")
        dated = with_time_index(frame)
        indices = [] if dated is frame else [dated.columns[0]]
        return Sheet(list(map(str, dated.columns)), dated, indices=indices)
    with reading(path, "Save it again, such as CSV in UTF-8."):
        return _READERS.get(uncompressed(path).suffix.lower(), read_delimited)(path, style)


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]").fillna("").str.strip(SPACE)


class Table:
    """Holds columns under their folded names. Those that the file has as numbers stay so; others are text.

    With a ``style``, the ``data.*`` options apply to it, so that a message may point to them. A file with no
    header gets the style's ``columns``, less the ``target`` if it has one fewer.

    Attributes:
        declared: The columns whose type says that they are categories.
        indices: Those that a frame had as its index.
        opaque: Those that hold lists, records or bytes.
        truths: Those whose type says that they are Booleans.
        types: The NumPy type of each that was given as numbers.
        zones: The time zone of each whose type has one.
        numberings: How each column of numbers spells dates, once that has been looked at.
        rows: Each row's place in the file. A row with no value is dropped, unless the table ``keeps_blanks``.
        left_out: Why each column of a stored frame was not written, by its title.
    """

    def __init__(
        self,
        path: Path | InMemory,
        style: Style | None = None,
        target: str | None = None,
        keeps_blanks: bool = False,
    ) -> None:
        self.path, self.style, self.is_data = path, style or Style(), style is not None
        sheet = _sheet(path, replace(self.style, target=target))
        self.lines, self.delimiter, self.has_header = sheet.lines, sheet.delimiter, bool(sheet.header)
        self.size, self.indices = len(sheet.cells), list(map(fold, sheet.indices))
        self.rows, self.left_out = np.arange(self.size) if sheet.rows is None else sheet.rows, sheet.left_out
        self.titles: dict[str, str] = {}
        self.columns: dict[str, pd.Series] = {}
        self.declared: list[str] = []
        self.truths: list[str] = []
        self.zones: dict[str, str] = {}
        self.types: dict[str, str] = {}
        self.numberings: dict[str, str | None] = {}
        self.opaque: list[str] = []
        self._readable: dict[str, dict[Mark, np.ndarray]] = {}
        self._plain: dict[str, numerals.Plain] = {}
        header = sheet.header or self._names(sheet.cells.shape[1], target)
        columns = [column for _, column in sheet.cells.items()]
        for place, title in enumerate(header if self.style.missing else ()):
            if codes := [code for name, code in self.style.missing or () if name in ("", fold(title))]:
                columns[place] = without_codes(columns[place], codes)
        plain = numerals.read_each(columns, MISSING)
        for place, title in enumerate(header):
            self._add(place, tidy(title), columns[place], plain[place])
        if not keeps_blanks and len(blank := blank_rows(self.columns.values(), self.size)):
            require(len(blank) < self.size, f"{path} has no row with a value.")
            self._keep(~np.isin(np.arange(self.size), blank))

    def _names(self, width: int, target: str | None) -> list[str]:
        names = list(self.style.columns)
        if not names:
            require(self.is_data, f"{self.path} seems to have no header. Name its columns in a first row.")
            notify(
                f"{self.path} seems to have no header, so its columns are called column_1 to column_{width}. "
                "Name them with data.columns."
            )
            return [f"column_{place + 1}" for place in range(width)]
        names = names if width == len(names) else [name for name in names if fold(name) != fold(target)]
        require(
            width == len(names),
            f"{self.path} has no header and {width} columns, but {len(self.style.columns)} are expected: "
            f"{listed(self.style.columns)}. Add a header, or correct data.columns.",
        )
        return names

    def _add(self, place: int, title: str, column: pd.Series, plain: numerals.Plain | None) -> None:
        is_index = UNNAMED.fullmatch(fold(title)) and (not place or title == "__index_level_0__")
        if is_index and dates.look_like_dates(_as_text(column)):
            title, self.indices = ROW_TIME, [*self.indices, ROW_TIME]
        name = fold(title)
        if isinstance(dtype := column.dtype, np.dtype) and dtype.kind in "iuf":
            self.types[name] = _type_name(dtype)
        else:
            column = self._typed(name, column, plain)
        if UNNAMED.fullmatch(name):
            if (column.notna() & (column != "")).any():
                require(
                    not self.columns or title.startswith("__"),
                    f"{self.path}: column {place + 1} has values but no name. Name it in the header, "
                    "or remove it.",
                )
                notify(f"{self.path}: a column with no name is taken for a row index, and left out.")
            return
        require(name not in self.columns, f"{self.path} has two columns called {title!r}. Rename one.")
        self.titles[name], self.columns[name] = title, column

    def _typed(self, name: str, column: pd.Series, plain: numerals.Plain | None) -> pd.Series:
        """Convert a column to numbers or to text, and note any type that this loses."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            self.declared.append(name)
            column = pd.Series(np.asarray(column))
        if column.dtype == object and any(isinstance(v, bytes | list | dict | np.ndarray) for v in column):
            self.opaque.append(name)
            column = column.map(repr)
        column = typed_column(column)
        if column.dtype.kind in "iuf":
            self.types[name] = str(getattr(column.dtype, "numpy_dtype", column.dtype))
        if is_bool_dtype(column):
            self.truths.append(name)
        elif column.dtype.kind == "M" and column.dt.tz:
            self.zones[name] = pyarrow.array(column[:0]).type.tz
        elif column.dtype.kind == "m":
            column = pd.to_timedelta(column).astype("timedelta64[us]")  # Arrow's would be spelt as numbers
        if plain:
            self._plain[name] = plain
        elif column.dtype.kind not in "iuf" and (is_bool_dtype(column) or not is_numeric_dtype(column)):
            column = _as_text(column)
        return column

    def only(self, kept: np.ndarray) -> "Table":
        """Give a copy of the table with only the rows that are ``kept``."""
        table = copy(self)
        table._keep(kept)
        return table

    def _keep(self, kept: np.ndarray) -> None:
        self.columns = {name: column[kept] for name, column in self.columns.items()}
        self._plain = {name: plain._replace(values=plain.values[kept]) for name, plain in self._plain.items()}
        self.size, self.rows, self._readable = int(kept.sum()), self.rows[kept], {}
        self.lines = None if self.lines is None else self.lines[kept]

    def find(self, name: str, role: str) -> str:
        """Give the folded name of the column that ``role`` asks for, or refuse the table."""
        if fold(name) not in self.columns:
            hint = "" if self.has_header else "It has no header, which data.columns stands in for. "
            raise UserError(
                f"{self.path} has no column {name!r} ({role}).{suggestion(name, self.titles.values())} "
                f"{hint}Its columns are {listed(self.titles.values())}."
            )
        return fold(name)

    def refuse(self, name: str, rows: np.ndarray, problem: str) -> None:
        """Name the first of the flagged rows, if there is one. ``{}`` in ``problem`` stands for its value."""
        if rows.any():
            row = int(rows.argmax())
            where = f"row {self.rows[row] + 1}" if self.lines is None else f"line {self.lines[row]}"
            value = listed([self.columns[name].iloc[row]])
            raise UserError(
                f"{self.path}, {where}, column {self.titles[name]!r}: {problem.replace('{}', value)}"
            )

    def is_text(self, name: str) -> bool:
        return isinstance(self.columns[name].dtype, pd.StringDtype)

    def needs_patterns(self, name: str) -> bool:
        """Tell whether it is text, and not just numbers as programs write them."""
        return name not in self._plain and self.is_text(name)

    def is_missing(self, name: str, spellings: Iterable[str] = MISSING) -> np.ndarray:
        if name in self._plain and spellings is MISSING:
            return np.isnan(self._plain[name].values)
        column = self.columns[name]
        return (column.str.lower().isin(spellings) if self.is_text(name) else column.isna()).to_numpy(bool)

    def present(self, name: str) -> pd.Series:
        require(
            name not in self.opaque,
            f"{self.path}: the column {self.titles[name]!r} holds lists, records or bytes. Leave it out with "
            "data.ignore, or give each value a column.",
        )
        missing = self.is_missing(name)
        return self.columns[name][~missing] if missing.any() else self.columns[name]

    def is_numeric(self, name: str) -> bool:
        """Tell whether most of the values are numbers. The rest are then mistakes, not categories."""
        if not self.needs_patterns(name):
            return True
        present = self.present(name)
        return bool(2 * numerals.looks_numeric(present).sum() >= len(present))

    def has_codes(self, name: str) -> bool:
        """Tell whether a column has digits alone, some with a zero in front, as no quantity is written."""
        if not self.is_text(name) or (name in self._plain and self._plain[name].shows_point):
            return False
        cells = self.present(name)
        return numerals.has_leading_zero(cells) and bool(cells.str.isdigit().all())

    def numbers(self, name: str, mark: Mark | None = None) -> np.ndarray:
        """Read a column as float64, with NaN where a value is missing."""
        if name in self._plain and not (mark == "," and self._plain[name].shows_point):
            values = self._plain[name].values
        elif self.is_text(name):
            missing, mark = self.is_missing(name), mark or self.marks([name]).get(name, ".")
            cells, wrong = self.columns[name], ~missing & ~self._fits(name)[mark]
            if wrong.any():
                cells = cells.str.lower().replace({word: str(number) for word, number in TRUTHS.items()})
                wrong &= ~numerals.is_number(cells, mark)
            self.refuse(name, wrong, self._why_no_number(name, mark, wrong))
            values = numerals.to_numbers(cells.mask(missing), mark)
        else:
            values = np.asarray(self.columns[name].array, np.float64)
        self.refuse(
            name, abs(values) > LARGEST, "{} is infinite or too large. Correct it, or leave the cell empty."
        )
        return values

    def _why_no_number(self, name: str, mark: Mark, wrong: np.ndarray) -> str:
        if wrong.any() and any(fits[wrong.argmax()] for fits in self._fits(name).values()):
            advice = ", or set data.decimal if the whole file differs" if self.style.later else ""
            return f"{{}} is not a number under the column's decimal mark, {mark!r}. Correct it{advice}."
        advice = (
            ", or list it in data.missing; or, if the column holds categories, list that in data.categorical"
        )
        return f"{{}} is not a number. Correct it{advice if self.is_data else ''}."

    def is_duration(self, name: str) -> bool:
        return self.needs_patterns(name) and dates.look_like_durations(self.present(name))

    def durations(self, name: str) -> np.ndarray:
        """Read a column of durations in days, as a spreadsheet holds them. Plain numbers are days too."""
        if self.is_numeric(name):
            return self.numbers(name)
        values = dates.durations_in_days(self.columns[name])
        self.refuse(
            name, ~self.is_missing(name) & np.isnan(values), "{} is not a duration, such as 2 days 01:30:00."
        )
        return values

    def words(self, name: str, exact: bool = False) -> np.ndarray:
        """Read a column as text, folded unless ``exact``, with "" for a gap. 1 and 1.0 read alike."""
        codes, distinct = self.columns[name].array.factorize()  # a gap among numbers is −1
        texts, form = (with_mark(str(value)) for value in distinct), tidy if exact else fold
        words = ["" if t.lower() in MISSING else form(re.sub(r"^(-?\d+)[.,]0+$", r"\1", t)) for t in texts]
        return np.array([*words, ""], dtype=object)[codes]

    def labels(self, name: str, as_text: bool = False, mark: Mark | None = None) -> np.ndarray:
        """Read a column as labels: numbers, Booleans or text."""
        lasts = not as_text and self.is_duration(name)
        as_text = as_text or not (lasts or self.is_numeric(name))
        advice = "the value is missing. Fill it in, or set data.drop_unlabelled to leave such rows out."
        self.refuse(name, self.is_missing(name, NO_LABEL if as_text else MISSING), advice)
        if not as_text:
            return self.durations(name) if lasts else unify(self.numbers(name, mark))
        if name in self.truths or (self.delimiter and self.columns[name].str.lower().isin(TRUTHS).all()):
            return (self.columns[name].str.lower() == "true").to_numpy(bool)
        return unify(self.columns[name].to_numpy(str))

    def marks(self, names: Iterable[str]) -> dict[str, Mark]:
        """Find the decimal mark of each of these columns of numbers, where anything tells it.

        A column's own numbers come first, where only one mark reads them. Then come the option and the other
        columns. Doubt is an error.
        """
        names = list(filter(self.is_text, names))
        own = {name: mark for name in names if (mark := self.shown_mark(name))}
        shared = next(iter(own.values())) if len(set(own.values())) == 1 else None
        against = [self.titles[name] for name, mark in own.items() if self.style.decimal not in (None, mark)]
        if against:
            problem = f"data.decimal cannot read the columns {listed(against)}, so the other mark does."
            notify(f"{self.path}: {problem}")
        found = {n: own.get(n) or self.style.decimal or self._guessed_mark(n, shared) for n in names}
        return {name: mark for name, mark in found.items() if mark}

    def _fits(self, name: str) -> dict[Mark, np.ndarray]:
        """Mark the cells that are numbers under each decimal mark."""
        if name not in self._readable:
            self._readable[name] = {mark: numerals.is_number(self.columns[name], mark) for mark in MARKS}
        return self._readable[name]

    def shown_mark(self, name: str) -> Mark | None:
        """Give the decimal mark that alone reads some of a column's cells, if one does."""
        if name in self._plain:
            return "." if self._plain[name].shows_point else None
        point, comma = self._fits(name).values()
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        return None if not (points or commas) else "." if points >= commas else ","

    def refuse_doubtful(self, name: str, points_too: bool) -> None:
        """Refuse a number such as 1,234, or perhaps 1.234, whose mark could also stand between thousands."""
        if points_too or name not in self._plain:
            has_mark = self.columns[name].str.contains("[.,]" if points_too else ",").to_numpy(bool)
            problem = f"{{}} could have a decimal mark or a mark between thousands. {self._advice_on_marks}"
            self.refuse(name, has_mark & self._fits(name)["."] & self._fits(name)[","], problem)

    @property
    def _advice_on_marks(self) -> str:
        return "Set data.decimal to '.' or ','." if self.is_data else "Write plain numbers, as in 1200.0."

    def _guessed_mark(self, name: str, shared: Mark | None) -> Mark | None:
        if name in self._plain:  # it has no mark at all
            return shared
        cells, numbers = self.columns[name], self._fits(name)["."]
        points, commas = (cells.str.contains(mark, regex=False).to_numpy(bool) & numbers for mark in MARKS)
        if not shared:
            self.refuse_doubtful(name, points_too=self.delimiter == ";")
            return "." if points.any() else None
        if (thousands := commas if shared == "." else points).any():
            notify(
                f"{self.path}: {listed(cells[thousands][:1])} in the column {self.titles[name]!r} is read as "
                f"thousands, since other columns have the decimal mark {shared!r}. If it is not: "
                f"{self._advice_on_marks}"
            )
        return shared
