"""Which of a table's columns are inputs, and of what kind. The training file decides for all the others."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.core.cycles import cycles_in
from uqhole.core.rarity import FEWEST_ROWS, is_rare
from uqhole.core.text import fold
from uqhole.core.timestamps import may_be_dates
from uqhole.data.labels import FEW_CLASSES, TRUTHS, case_counts
from uqhole.data.readers import limits
from uqhole.data.tables.calendars import calendar_of, numbering_of, read_days
from uqhole.data.tables.dates import Calendar, as_time, look_like_dates
from uqhole.data.tables.numerals import Mark
from uqhole.data.tables.roles import is_birth
from uqhole.data.tables.table import Table
from uqhole.data.tables.usable import (
    ENOUGH_TO_JUDGE,
    is_mixed,
    is_named_as_id,
    left_out_in_words,
    unusable_columns,
)
from uqhole.data.text.texts import Texts
from uqhole.errors import Problems, listed, notify, require

RARE, FEWEST_NAMED = "(rare)", FEWEST_ROWS  # rare categories share a level, as a name could be one person's
_THOUSANDS = r"[-+]?\d{1,3}\.\d{3}"
_IS_THOUSANDS = (
    "{} would be thousands in the training file, which has decimal commas. Give it as a number, or write it "
    "with a comma."
)
_WITH_UNIT = r"[<>≤≥~]=? ?[-+]?[\d.,]+.{0,8}|[-+]?\d.*|[^\w\s] ?[\d.,]+"  # <0.5, 5 kg, ₹361
_NAMED_UNIT = r"[a-zA-Z]{1,3}[$.]? [\d.,']+|[a-zA-Z]{1,2}\$[\d.,]+"  # CHF 361, but also lot 3


@dataclass(frozen=True)
class Columns:
    """Holds what each column is, by its folded name. A model takes ``numeric``, and then ``categories``.

    Attributes:
        categories: Each categorical column's values, in which "" stands for a missing one.
        order: The inputs as the training file had them, for arrays, whose columns have no names.
        header: All of its columns, for files that have no header.
        marks: The decimal marks that it was read with.
        dates: The numeric columns that hold dates, each with its ``Calendar`` as plain values.
        durations: Those that hold durations.
        exact: The columns in which letter case tells categories apart.
        coded_target: Whether the target's digits are text.
        titles: The inputs' names as they were written.
        types: The type that each has in a pandas frame.
        spellings: The categories as they were written.
        recurring: The dates of which a model sees only what recurs.
        texts: The fields of any ``Texts``. Each such column is also among the ``numeric``, as 0 or a gap.
        targets: The titles of several targets.
        left_out: Why each column that could not be used was left out, by its title.
        decimal, delimiter: The option that the marks were found under, and the file's delimiter, which
            a model of format 2 does not know.
        group, time: The titles of the columns that the rows were split by.
    """

    numeric: list[str]
    categories: dict[str, list[str]]
    unused: list[str]
    order: list[str]
    header: list[str]
    marks: dict[str, Mark]
    dates: dict[str, dict[str, Any]]
    durations: list[str]
    exact: list[str]
    coded_target: bool
    titles: dict[str, str]
    types: dict[str, str]
    spellings: dict[str, list[Any]]
    recurring: list[str] = field(default_factory=list)
    group: str | None = None
    time: str | None = None
    targets: list[str] = field(default_factory=list)
    texts: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    decimal: Mark | None = None
    delimiter: str | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        target: str,
        unused: Collection[str],
        categorical: Collection[str],
        numeric: Collection[str],
        as_written: bool = False,
        texts: Collection[str] = (),
        labelled: bool = True,
        takes_slips: bool = False,
    ) -> "Columns":
        """Decide what the training table's columns are. ``categorical`` and ``numeric`` are the user's word.

        So that a file's order does not count, columns are sorted by name, unless they stay ``as_written``.
        """
        spoken_for = [*unused, *categorical, *numeric, *texts]
        reasons = table.left_out | unusable_columns(table, spoken_for, takes_slips)
        left_out = {title: reason for title, reason in reasons.items() if reason}
        unused = {*unused, *map(fold, reasons)}
        said = [left_out_in_words(*each) for each in left_out.items()]
        order, problems = [name for name in table.columns if name not in unused], Problems()
        require(order, " ".join([f"{table.path} has no column left to learn from.", *said]))
        for sentence in said:
            notify(sentence)
        kinds, categories, dates, exact = {}, {}, {}, []
        for name in order if as_written else sorted(order):
            with problems.noted():
                declared = name in (*categorical, *table.declared)
                if name in texts:
                    kinds[name] = "text"
                elif name in numeric and not table.is_duration(name):
                    kinds[name] = "numbers"
                else:
                    kinds[name] = _kind(table, name, declared, as_written, takes_slips)
                if kinds[name] == "categories":
                    spellings = set(table.words(name, exact=True))
                    if case_counts(spellings, _where(table, name), table.style.case_sensitive):
                        exact.append(name)
                    categories[name] = _categories(table, name, declared, name in exact, as_written)
                elif kinds[name] == "dates":
                    dates[name] = vars(calendar_of(table, name))
        # A time of day alone is on day 0, and recurs as it is.
        recurring = [
            name
            for name, calendar in dates.items()
            if not (as_written or is_birth(table.titles[name]))
            and np.nanmax(abs(read_days(table, name, Calendar(**calendar)))) > 2
        ]
        has_target = labelled and target in table.columns  # a pool to select from may have none, or gaps
        may_be_text = has_target and target not in numeric
        coded = may_be_text and (target in categorical or _has_text_labels(table, target))
        written = [name for name, kind in kinds.items() if kind == "numbers"]
        if has_target and table.is_numeric(target) and not coded:
            written.append(target)
        marks: dict[str, Mark] = {}
        with problems.noted():
            marks = table.marks(written)
            for name in written:
                with problems.noted():
                    table.numbers(name, marks.get(name, "."))
        with problems.noted():
            if has_target and target not in written:
                table.labels(target, coded)
        problems.refuse()
        return cls(
            numeric=[name for name, kind in kinds.items() if kind != "categories"],
            categories=categories,
            unused=sorted(unused),
            order=order,
            header=list(table.columns),
            marks=marks,
            dates=dates,
            durations=[name for name, kind in kinds.items() if kind == "durations"],
            exact=exact,
            coded_target=coded,
            recurring=recurring,
            left_out=left_out,
            decimal=table.style.decimal,
            delimiter=table.delimiter,
            titles={name: table.titles[name] for name in order},
            types={n: _type(table, n, marks) for n in written if n != target}
            | {n: "category" if n in (*categorical, *table.declared) else "object" for n in categories},
            spellings={n: _spellings(table, n, words, n in exact) for n, words in categories.items()},
        )

    @property
    def inputs(self) -> list[str]:
        return [*self.numeric, *self.categories]

    @property
    def text_names(self) -> list[str]:
        return self.texts.get("names", [])

    @property
    def text_width(self) -> int:
        return self.texts.get("width", 0)

    @property
    def has_tokens(self) -> bool:
        return self.texts.get("tokenizes", False)

    @property
    def gap_codes(self) -> list[int]:
        return [values.index("") if "" in values else -1 for values in self.categories.values()]

    @property
    def rare_codes(self) -> list[int]:
        return [values.index(RARE) if RARE in values else -1 for values in self.categories.values()]

    def cycles(self, raw: Tensor) -> dict[int, dict[str, Any]]:
        """Find what recurs in each column of dates among these training inputs, by the column's index."""
        found = {self.numeric.index(name): {"names": [], "offset": 0.0} for name in self.text_names}
        for name in self.recurring:
            days = raw[:, (place := self.numeric.index(name))]
            middle = float(days.nanmedian().nan_to_num())
            offset = as_time(middle, self.dates[name]["zone"]) - as_time(middle)
            found[place] = cycles_in(days, offset / pd.Timedelta(days=1))
        return found

    def frame_layout(self) -> dict[str, dict[str, Any]]:
        """Say how to write raw inputs as a frame again: each title's index (``place``) and form."""
        places = {name: place for place, name in enumerate(self.inputs)}
        kinds = self.types | dict.fromkeys(self.dates, "date") | dict.fromkeys(self.durations, "duration")
        kinds |= dict.fromkeys(self.text_names, "text")
        return {
            self.titles.get(name, name): {
                "place": places[name],
                "type": kinds.get(name, "float64"),
                "values": self.spellings.get(name, self.categories.get(name)),
                "zone": self.dates.get(name, {}).get("zone", ""),
                "numbering": self.dates.get(name, {}).get("numbering"),
                "recurs": name in self.recurring,
                "text": self.text_names.index(name) if name in self.text_names else None,
            }
            for name in self.order or self.inputs
        }

    def mark_of(self, table: Table, name: str) -> Mark:
        """Give a column's decimal mark: the training file's, unless the user has since set another.

        A file with another delimiter was saved in another way, and so must show its own mark.
        """
        if (given := table.style.decimal) not in (None, self.decimal):
            return given
        known = self.marks.get(name) or given
        if name not in table.columns or not table.is_text(name):
            return known or "."
        if known == "," and not (given or table.delimiter):
            table.refuse(name, table.columns[name].str.fullmatch(_THOUSANDS).to_numpy(bool), _IS_THOUSANDS)
        if self.delimiter is None:
            return table.shown_mark(name) or known or table.marks([name]).get(name, ".")
        if known and (table.delimiter in ("", self.delimiter) or known == "," != table.delimiter):
            return known
        if table.delimiter not in ("", ","):
            for names in ([name], set(self.numeric) & set(table.columns)):  # its own cells, or else all
                if len(shown := {mark for n in names if (mark := table.shown_mark(n))}) == 1:
                    return shown.pop()
        elif known == "," and table.shown_mark(name) == ".":
            return "."
        table.refuse_doubtful(name, points_too=known == "," or table.delimiter == ";")
        return "."

    def encode(self, table: Table) -> tuple[Tensor, dict[int, str]]:
        """Give the raw inputs [rows, columns], and the first unknown category of each row that has one.

        Numbers come first, with NaN for a gap, then category codes, then text. An unknown category counts as
        a rare one or, where training had none, is −1.
        """
        problems, columns = Problems(), []
        unknown: dict[int, str] = {}
        for name in self.inputs:
            with problems.noted():
                table.find(name, "which the model was trained on")
                if name in self.text_names:
                    columns.append(np.where(table.is_missing(name), np.nan, 0))
                elif name in self.dates:
                    columns.append(read_days(table, name, Calendar(**self.dates[name])))
                elif name in self.durations:
                    columns.append(table.durations(name))
                elif name in self.categories:
                    columns.append(self._codes(table, name, unknown))
                else:
                    columns.append(table.numbers(name, self.mark_of(table, name)))
        problems.refuse()
        known = {*self.inputs, *self.unused, *table.indices}
        if extra := [title for name, title in table.titles.items() if name not in known]:
            problem = f"the model was not trained on the columns {listed(extra)}, so they are left out."
            notify(f"{table.path}: {problem}")
        values = np.column_stack(columns)
        if self.texts:  # in float32, unless there are numbers that may need more
            exact = np.float32 if len(self.numeric) == len(self.text_names) else np.float64
            values = np.hstack([values, Texts(**self.texts).encode(table)], dtype=exact)
        return torch.from_numpy(values), unknown

    def _codes(self, table: Table, name: str, unknown: dict[int, str]) -> np.ndarray:
        words, known = table.words(name, name in self.exact), self.categories[name]
        places = {word: place for place, word in enumerate(known)}
        if others := set(words) - set(places):
            shared = Counter(map(value_of, known))
            by_value = {value_of(word): places[word] for word in known if shared[value_of(word)] == 1}
            places |= {word: by_value.get(value_of(word), -1) for word in others}
        codes = np.array([places[word] for word in words])
        if len(rows := np.flatnonzero(codes < 0)):
            written = table.words(name, exact=True)[rows]
            for row, word in zip(rows.tolist(), written, strict=True):
                unknown.setdefault(row, word)
            if RARE in places:
                codes[rows[words[rows] != ""]] = places[RARE]
            elif new := sorted(set(words[rows]) - {""}):
                notify(
                    f"{_where(table, name)} has {listed(new)}, which the training file does not. "
                    "They count as none of its categories, and a prediction is flagged."
                )
        return codes


def _type(table: Table, name: str, marks: dict[str, Mark]) -> str:
    if name in table.types:
        return table.types[name]
    return "int64" if (table.numbers(name, marks.get(name, ".")) % 1 == 0).all() else "float64"


def _spellings(table: Table, name: str, categories: list[str], exact: bool) -> list[Any]:
    """Give the first cell of each category, or None for a gap."""
    words = pd.Series(table.words(name, exact)).drop_duplicates()
    cells = dict(zip(words, table.columns[name].iloc[words.index].tolist(), strict=True))
    if {str(cell).lower() for word, cell in cells.items() if word} <= set(TRUTHS):
        cells = {word: str(cell).lower() == "true" for word, cell in cells.items()}
    cells[RARE] = RARE if table.is_text(name) else None
    return [cells[word] if word or str(cells[word]).lower() in ("none", "-") else None for word in categories]


def value_of(word: str) -> Any:
    """Give a category a key that ignores its type: 007 and 7, True and 1, or 0.1 in either precision."""
    if word.lower() in TRUTHS or word.isdecimal():
        return TRUTHS.get(word.lower()) if word.isalpha() else int(word)
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        return word.removesuffix(" 00:00:00")
    return number if number.is_integer() else f"{number:.6g}"


def _where(table: Table, name: str) -> str:
    return f"{table.path}: the column {table.titles[name]!r}"


def _has_text_labels(table: Table, target: str) -> bool:
    """Tell whether labels that read as numbers are text, by their zeros or by their type in a frame."""
    if table.has_codes(target):
        return True
    if not table.is_text(target) or (present := table.present(target)).nunique() > FEW_CLASSES:
        return False
    is_typed = not table.delimiter and table.lines is None
    return table.is_duration(target) or (is_typed and bool(present.str.isdigit().all()))


def _kind(table: Table, name: str, declared: bool, as_written: bool, takes_slips: bool) -> str:
    where, present = _where(table, name), table.present(name)
    require(len(present), f"{where} is empty. Leave it out with data.ignore.")
    if declared:
        return "categories"
    if table.has_codes(name):
        notify(
            f"{where} has leading zeros, so it is read as codes, which are categories. If it holds "
            "quantities, list it in data.numeric."
        )
        return "categories"
    if is_mixed(table, name, takes_slips):
        notify(
            f"{where} has words among its numbers, so it is read as categories. If the words mark gaps, list "
            "them in data.missing."
        )
        return "categories"
    if table.is_numeric(name):
        if as_written or not (numbering := numbering_of(table, name)):
            if not as_written and may_be_dates(table.titles[name], lambda: table.numbers(name)):
                notify(f"{where} is read as quantities. If it holds dates, name it as data.time.")
            if is_named_as_id(table.titles[name]):
                advice = "List it in data.categorical, data.group or data.ignore if it is none."
                notify(f"{where} is named like an identifier, and is read as a quantity. {advice}")
            return "numbers"
        notify(f"{where} is read as dates, in {numbering}. If it holds quantities, list it in data.numeric.")
        return "dates"
    if table.is_duration(name):
        return "durations"
    if look_like_dates(present):
        notify(f"{where} is read as dates. To keep them as categories, list it in data.categorical.")
        return "dates"
    return "categories"


def _categories(table: Table, name: str, declared: bool, exact: bool, as_written: bool) -> list[str]:
    """List a column's categories in order; ``as_written``, in that of ``pandas.get_dummies``."""
    words = table.words(name, exact)
    spellings = dict(zip(words, table.words(name, exact=True), strict=True)) if as_written else {}
    # A network that was trained elsewhere has an input for every category.
    counts = Counter(words)
    rare = {word for word, count in counts.items() if not as_written and is_rare(count, len(words))}
    named = {RARE if word in rare and word not in ("", *TRUTHS) else word for word in counts}
    found = sorted(named, key=lambda word: spellings.get(word, word))
    require(
        len(found) <= limits.CATEGORIES,
        f"{_where(table, name)} has {len(found):,} different values, and the limit for categories is "
        f"{limits.CATEGORIES:,}. Leave it out with data.ignore.",
    )
    if RARE in named:
        first = table.rows[~pd.Series(words).isin(named)][0] + 1
        notify(
            f"{_where(table, name)} has values that very few rows share, as in row {first}. They count as "
            "one category, whose rows are flagged. If they are misspellings, correct them."
        )
    if declared or table.has_codes(name):
        return found
    with_unit = f"{_WITH_UNIT}|{_NAMED_UNIT}" if len(counts) > ENOUGH_TO_JUDGE / 2 else _WITH_UNIT
    if pd.Series(words[words != ""], dtype=object).str.fullmatch(with_unit).mean() > 0.5:
        notify(
            f"{_where(table, name)} is read as categories, such as {listed(table.present(name).mode()[:1])}. "
            "If it holds numbers with units or limits, make them plain numbers; otherwise list it in "
            "data.categorical."
        )
    return found
