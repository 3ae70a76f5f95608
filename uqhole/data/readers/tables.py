"""A user's table: columns found by name, and read as numbers or words with nothing guessed."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from uqhole.data.labels import unify
from uqhole.data.readers import limits, numerals
from uqhole.data.readers.delimited import read_delimited
from uqhole.data.readers.formats import reading
from uqhole.data.readers.held import Held
from uqhole.data.readers.numerals import Mark
from uqhole.errors import UserError, listed, notify, require, suggestion
from uqhole.text import fold, tidy

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".parquet", ".pq")
MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "?",
    "-",
    "--",
    "–",
    "—",
    ".",
)
_TOTALS = ("total", "totals", "grand total", "sum")
_SPACE = " \t\r\n\u00a0\u200b\ufeff"


class Table:
    """Columns under their folded names. A numeric column of Parquet or a frame stays so; all others are text.

    ``is_data`` says that the ``data.*`` options apply to it, so that a message may point to them.
    """

    def __init__(self, path: Path | Held, decimal: Mark | None = None, is_data: bool = False) -> None:
        self.path, self.decimal, self.is_data = path, decimal, is_data
        self.lines: np.ndarray | None = None
        self.delimiter = ""
        if isinstance(path, Held):
            cells: Any = path.content
            header = list(map(str, cells.columns))
            require(cells.size, f"{path} has no rows, or no columns.")
        elif path.suffix.lower() in (".parquet", ".pq"):
            header, cells = _read_parquet(path)
        else:
            with reading(path, "Save it as CSV in UTF-8."):
                header, cells, self.lines, self.delimiter = read_delimited(path)
        self.size = len(cells)
        self.titles: dict[str, str] = {}
        self.columns: dict[str, pd.Series] = {}
        for place, (title, (_, column)) in enumerate(zip(header, cells.items(), strict=True)):
            self._add(place, tidy(title), column)
        for name in () if isinstance(path, Held) else filter(self._is_text, self.columns):
            last = self.columns[name].iloc[-1]
            if fold(last) in _TOTALS and (self.columns[name] == last).sum() == 1:
                notify(f"{path}: the last row, {last!r}, is read as data. If it is a total, remove it.")

    def _add(self, place: int, title: str, column: pd.Series) -> None:
        if column.dtype.kind not in "iuf" and (is_bool_dtype(column) or not is_numeric_dtype(column)):
            column = column.astype("string[pyarrow]").fillna("").str.strip(_SPACE)
        if re.fullmatch(r"|unnamed: ?[\d.]+|__index_level_\d+__", fold(title)):
            if (column != "").any():
                require(
                    not self.columns or title.startswith("__"),
                    f"{self.path}: column {place + 1} has values but no name. Name it in the header, "
                    "or remove it.",
                )
                notify(f"{self.path}: a column with no name is taken for a row index, and left out.")
            return
        require(fold(title) not in self.columns, f"{self.path} has two columns called {title!r}. Rename one.")
        self.titles[fold(title)], self.columns[fold(title)] = title, column

    def find(self, name: str, role: str) -> str:
        """The folded name of the column that ``role`` asks for."""
        if fold(name) not in self.columns:
            raise UserError(
                f"{self.path} has no column {name!r} ({role}).{suggestion(name, self.titles.values())} "
                f"Its columns are {listed(self.titles.values())}."
            )
        return fold(name)

    def refuse(self, name: str, rows: np.ndarray, problem: str) -> None:
        """Name the first of the flagged rows, if there is one. ``{}`` in ``problem`` stands for its value."""
        if rows.any():
            row = int(rows.argmax())
            where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
            value = listed([self.columns[name].iloc[row]])
            raise UserError(
                f"{self.path}, {where}, column {self.titles[name]!r}: {problem.replace('{}', value)}"
            )

    def is_missing(self, name: str, spellings: Iterable[str] = MISSING) -> np.ndarray:
        column = self.columns[name]
        return (column.str.lower().isin(spellings) if self._is_text(name) else column.isna()).to_numpy(bool)

    def is_numeric(self, name: str) -> bool:
        """Whether most of the values are numbers. The rest are then mistakes, not categories."""
        if not self._is_text(name):
            return True
        present = self.columns[name][~self.is_missing(name)]
        return bool(2 * numerals.looks_numeric(present).sum() >= len(present))

    def numbers(self, name: str) -> np.ndarray:
        """float64, with NaN where a value is missing."""
        if self._is_text(name):
            missing = self.is_missing(name)
            mark = self._decimal_mark(name)
            otherwise = " or leave the cell empty; or, if the column holds categories, list it in "
            otherwise += "data.categorical"
            self.refuse(
                name,
                ~missing & ~self._readable[name][mark],
                f"{{}} is not a number. Correct it{otherwise if self.is_data else ''}.",
            )
            values = numerals.to_numbers(self.columns[name].mask(missing), mark)
        else:
            values = np.asarray(self.columns[name].array, np.float64)
        self.refuse(
            name, abs(values) > 1e38, "{} is infinite or too large. Correct it, or leave the cell empty."
        )
        return values

    def words(self, name: str) -> np.ndarray:
        """Folded text, with "" where a value is missing. Whole numbers read alike as 1 and 1.0."""
        codes, distinct = self.columns[name].array.factorize()  # a gap among numbers is −1
        texts = (str(value) for value in distinct)
        words = ["" if t.lower() in MISSING else fold(re.sub(r"^(-?\d+)[.,]0+$", r"\1", t)) for t in texts]
        return np.array([*words, ""], dtype=object)[codes]

    def labels(self, name: str, as_text: bool = False) -> np.ndarray:
        # "None" is often a class's name.
        missing = self.is_missing(name, set(MISSING) - {"none", "-"})
        self.refuse(name, missing, "the value is missing. Fill it in, or remove the row.")
        if as_text or not self.is_numeric(name):
            return unify(self.columns[name].to_numpy(str))
        self.refuse(name, self.is_missing(name), "the value is missing. Fill it in, or remove the row.")
        return unify(self.numbers(name))

    def _is_text(self, name: str) -> bool:
        return isinstance(self.columns[name].dtype, pd.StringDtype)

    @cached_property
    def _readable(self) -> dict[str, dict[Mark, np.ndarray]]:
        """For each text column, the cells that are numbers under each decimal mark."""
        marks: tuple[Mark, Mark] = (".", ",")
        texts = {name: column for name, column in self.columns.items() if self._is_text(name)}
        return {
            name: {mark: numerals.is_number(cells, mark) for mark in marks} for name, cells in texts.items()
        }

    @cached_property
    def _votes(self) -> dict[str, np.ndarray]:
        """For each text column, how many cells can be read only with a point, and only with a comma."""
        return {
            name: np.array([(fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()])
            for name, fits in self._readable.items()
        }

    def _decimal_mark(self, name: str) -> Mark:
        """As the column's own numbers show, or else the file's, or else the option. Doubt is an error."""
        points, commas = self._votes[name]
        if points or commas:
            return "." if points >= commas else ","
        points, commas = sum(self._votes.values(), np.zeros(2))
        if bool(points) != bool(commas):
            return "." if points else ","
        if self.decimal:
            return self.decimal
        doubtful = self.columns[name].str.contains("[.,]" if self.delimiter == ";" else ",").to_numpy(bool)
        mend = "Set data.decimal to '.' or ','." if self.is_data else "Write plain numbers, as in 1200.0."
        self.refuse(
            name,
            doubtful & self._readable[name]["."],
            f"{{}} could have a decimal mark or a mark between thousands. {mend}",
        )
        return "."


def _read_parquet(path: Path) -> tuple[list[str], pd.DataFrame]:
    with reading(path, "Write it again."), pyarrow.parquet.ParquetFile(path) as file:
        facts = file.metadata
        cells = facts.num_rows * facts.num_columns
        require(
            0 < cells <= limits.TABLE_CELLS, f"{path} has {cells:,} cells, not 1 to {limits.TABLE_CELLS:,}."
        )
        limits.check_bytes(sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups)), path)
        nested = [field.name for field in file.schema_arrow if pyarrow.types.is_nested(field.type)]
        require(not nested, f"{path}: the columns {listed(nested)} hold lists or records. Use NPZ for those.")
        table = file.read()
        return table.column_names, table.to_pandas(ignore_metadata=True)
