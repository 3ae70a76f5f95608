"""Which of a table's columns are inputs, and of what kind. The training file decides for all the others."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.data.labels import notify_of_spellings
from uqhole.data.readers import limits
from uqhole.data.readers.dates import look_like_dates
from uqhole.data.readers.numerals import Mark
from uqhole.data.readers.tables import Table
from uqhole.errors import Problems, listed, notify, require

ENOUGH_TO_JUDGE = 20  # rows
BLOCK_ROWS = 4096
_DRESSED = r"[<>≤≥~]=? ?[-+]?[\d.,]+.{0,8}|[-+]?\d.*|[^\w\s] ?[\d.,]+"  # <0.5, 5 kg, ₹361
_NAMED_UNIT = r"[a-zA-Z]{1,3}[$.]? [\d.,']+|[a-zA-Z]{1,2}\$[\d.,]+"  # CHF 361, but also lot 3


@dataclass(frozen=True)
class Columns:
    """Folded names, sorted so that the order of a file's columns does not count.

    Attributes:
        categories: Each categorical column's values, in which "" stands for a missing one.
        order: The inputs as the training file had them, for arrays, whose columns have no names.
        header: All of its columns, for files that have no header.
        marks: The decimal marks that it was read with.
        dates: The numeric columns that hold dates, and whether their day came first.
        exact: Whether letter case tells categories apart.
        coded_target: Whether the target's digits are text.
    """

    numeric: list[str]
    categories: dict[str, list[str]]
    unused: list[str]
    order: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    marks: dict[str, Mark] = field(default_factory=dict)
    dates: dict[str, bool | None] = field(default_factory=dict)
    exact: bool = False
    coded_target: bool = False

    @classmethod
    def of(
        cls,
        table: Table,
        target: str,
        unused: Collection[str],
        categorical: Collection[str],
        numeric: Collection[str],
    ) -> "Columns":
        """``categorical`` and ``numeric`` are what the user said."""
        if indices := [name for name in table.indices if name in table.columns and name not in unused]:
            notify(f"{table.path}: its index, {listed(indices)}, is left out. To use it, save reset_index().")
        unused, problems, exact = {*unused, *indices}, Problems(), table.style.case_sensitive
        order = [name for name in table.columns if name not in unused]
        require(order, f"{table.path} has no column left to learn from.")
        numbers, categories, dates = [], {}, {}
        for name in sorted(order):
            with problems.noted():
                declared = name in (*categorical, *table.declared)
                kind = "numbers" if name in numeric else _kind(table, name, declared)
                if kind == "categories":
                    categories[name] = _categories(table, name, declared)
                    continue
                if kind == "dates":
                    dates[name] = table.day_first(name)
                numbers.append(name)

        coded = target not in numeric and (target in categorical or table.has_codes(target))
        written = [name for name in numbers if name not in dates] + [target] * (
            table.is_numeric(target) and not coded
        )
        marks: dict[str, Mark] = {}
        with problems.noted():
            marks = table.marks(written)
            for name in written:
                with problems.noted():
                    values = table.numbers(name, marks.get(name, "."))
                    if name != target:
                        _notify_of_id(
                            table, name, bool((values == values.round()).all()) and _all_differ(values)
                        )
        with problems.noted():
            if target not in written:
                table.labels(target, coded)
        problems.refuse()
        return cls(
            numbers, categories, sorted(unused), order, list(table.columns), marks, dates, exact, coded
        )

    def marks_in(self, table: Table, target: str | None = None) -> dict[str, Mark]:
        names = [name for name in self.numeric if name in table.columns and name not in self.dates]
        return table.marks([*names, *([target] if target else [])], self.marks)

    def encode(self, table: Table, marks: dict[str, Mark]) -> Tensor:
        """[rows, columns]: numbers, NaN where missing; then category codes, −1 for an unknown category."""
        problems, columns = Problems(), []
        for name in (*self.numeric, *self.categories):
            with problems.noted():
                table.find(name, "which the model was trained on")
                if name in self.dates:
                    columns.append(table.days(name, table.day_first(name, self.dates[name])))
                elif name in self.categories:
                    columns.append(self._codes(table, name))
                else:
                    columns.append(table.numbers(name, marks.get(name, ".")))
        problems.refuse()
        known = {*self.numeric, *self.categories, *self.unused, *table.indices}
        if extra := [title for name, title in table.titles.items() if name not in known]:
            notify(
                f"{table.path}: the model was not trained on the columns {listed(extra)}, "
                "so they are left out."
            )
        inputs = _side_by_side(columns)
        if self.numeric and np.isnan(inputs[:, : len(self.numeric)]).all(1).any():
            blank = np.all([table.is_missing(name) for name in (*self.numeric, *self.categories)], axis=0)
            if blank.any():
                notify(
                    f"{table.path}: rows with no value in any input, such as row {blank.argmax() + 1}, are "
                    "read as typical examples. If they are units or a rule, remove them."
                )
        return torch.from_numpy(inputs)

    def _codes(self, table: Table, name: str) -> np.ndarray:
        words, known = table.words(name, self.exact), self.categories[name]
        # A spreadsheet drops a code's zeros, and so does a frame of numbers.
        bare = [word.lstrip("0") or "0" for word in known if word.isdigit()]
        places = {
            word.lstrip("0") or "0": place
            for place, word in enumerate(known)
            if word.isdigit() and len({*bare}) == len(bare)
        } | {word: place for place, word in enumerate(known)}
        if unknown := sorted(set(words) - set(places)):
            notify(
                f"{table.path}: the column {table.titles[name]!r} has {listed(unknown)}, which the training "
                "file does not. They count as none of its categories, and a prediction is flagged."
            )
        return np.array([places.get(word, -1) for word in words])


def _kind(table: Table, name: str, declared: bool) -> str:
    where, present = f"{table.path}: the column {table.titles[name]!r}", table.present(name)
    require(len(present), f"{where} is empty. Leave it out with data.ignore.")
    if declared:
        return "categories"
    if table.has_codes(name):
        notify(
            f"{where} has leading zeros, so it is read as codes, which are categories. If it holds "
            "quantities, list it in data.numeric."
        )
        return "categories"
    if table.is_numeric(name):
        return "numbers"
    if look_like_dates(present):
        notify(f"{where} is read as dates, in days. To keep them as categories, list it in data.categorical.")
        return "dates"
    return "categories"


def _categories(table: Table, name: str, declared: bool) -> list[str]:
    where, exact = f"{table.path}: the column {table.titles[name]!r}", table.style.case_sensitive
    found = sorted(set(words := table.words(name, exact)))
    require(
        len(found) <= limits.CATEGORIES,
        f"{where} has {len(found):,} different values, and the limit for categories is "
        f"{limits.CATEGORIES:,}. Leave it out with data.ignore.",
    )
    if not exact:
        notify_of_spellings(set(table.words(name, exact=True)), where)
    if declared or table.has_codes(name):
        return found
    cells = pd.Series(words[words != ""], dtype=object)
    dressed = f"{_DRESSED}|{_NAMED_UNIT}" if len(found) > ENOUGH_TO_JUDGE / 2 else _DRESSED
    if cells.str.fullmatch(dressed).mean() > 0.5:
        notify(
            f"{where} is read as categories, such as {listed(table.present(name)[:1])}. "
            "If it holds numbers with "
            "units or limits, make them plain numbers; otherwise list it in data.categorical."
        )
    elif not _notify_of_id(table, name, _all_differ(words)) and len(found) > max(
        ENOUGH_TO_JUDGE, len(cells) / 3
    ):
        notify(
            f"{where} has {len(found):,} different values in {len(cells):,} rows, like free text or an "
            "identifier, and each becomes a category. Leave it out with data.ignore."
        )
    return found


def _all_differ(values: np.ndarray) -> bool:
    return len(values) >= ENOUGH_TO_JUDGE and all(len(set(v)) == len(v) for v in (values[:999], values))


def is_named_as_id(title: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|uuid)$|^index$)|[a-z](Id|ID)$", title))


def _notify_of_id(table: Table, name: str, all_differ: bool) -> bool:
    title = table.titles[name]
    is_id = all_differ or is_named_as_id(title)
    if is_id:
        notify(
            f"{table.path}: the column {title!r} looks like an identifier, which a model can only "
            "memorise. Leave it out with data.ignore, or name it as data.group."
        )
    return is_id


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """[rows, columns], filled in blocks that stay in the cache, which is several times faster."""
    values = np.empty((len(columns[0]), len(columns)))
    for start in range(0, len(values), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        np.stack([column[rows] for column in columns], axis=1, out=values[rows])
    return values
