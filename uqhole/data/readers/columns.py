"""Which of a table's columns are inputs, and of what kind. The training file decides for all the others."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from uqhole.data.readers import limits
from uqhole.data.readers.tables import Table
from uqhole.errors import listed, notify, require

ENOUGH_TO_JUDGE = 20  # rows


@dataclass(frozen=True)
class Columns:
    """Folded names, sorted so that the order of a file's columns does not count.

    ``categories`` lists each categorical column's values, in which "" stands for a missing one.
    ``order`` has the inputs as the training file had them, for arrays, whose columns have no names.
    """

    numeric: list[str]
    categories: dict[str, list[str]]
    unused: list[str]
    order: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, unused: Collection[str], categorical: Collection[str]) -> "Columns":
        numeric, categories = [], {}
        names = sorted(set(table.columns) - set(unused))
        require(names, f"{table.path} has no column left to learn from.")
        for name in names:
            title = table.titles[name]
            require(
                not table.is_missing(name).all(),
                f"{table.path}: the column {title!r} is empty. Leave it out with data.ignore.",
            )
            if name not in categorical and table.is_numeric(name):
                numeric.append(name)
                values = table.numbers(name)
            else:
                values = table.words(name)
                categories[name] = sorted(set(values))
                require(
                    len(categories[name]) <= limits.CATEGORIES,
                    f"{table.path}: the column {title!r} has {len(categories[name]):,} different values, and "
                    f"the limit for categories is {limits.CATEGORIES:,}. Leave it out with data.ignore.",
                )
                if name not in categorical and 2 * sum(word[:1].isdigit() for word in values) > len(values):
                    notify(
                        f"{table.path}: the column {title!r} is read as categories, "
                        f"such as {listed(values[:1])}. "
                        "If it holds dates or numbers with units, make them plain numbers."
                    )
            if _looks_like_an_id(title, values):
                notify(
                    f"{table.path}: the column {title!r} looks like an identifier, which a model can only "
                    "memorise. Leave it out with data.ignore, or name it as data.group."
                )
        limits.check_bytes(4 * table.size * (len(numeric) + sum(map(len, categories.values()))), table.path)
        return cls(
            numeric, categories, sorted(unused), [name for name in table.columns if name not in unused]
        )

    def encode(self, table: Table) -> Tensor:
        """[rows, columns]: numbers, NaN where missing; then category codes, −1 for an unknown category."""
        used = [
            table.find(name, "which the model was trained on") for name in (*self.numeric, *self.categories)
        ]
        known_names = {*used, *self.unused}
        if extra := [title for name, title in table.titles.items() if name not in known_names]:
            notify(
                f"{table.path}: the model was not trained on the columns {listed(extra)}, "
                "so they are left out."
            )
        columns = [table.numbers(name) for name in self.numeric]
        for name, known in self.categories.items():
            words = table.words(name)
            places = {word: place for place, word in enumerate(known)}
            columns.append(np.array([places.get(word, -1) for word in words]))
            if unknown := sorted(set(words) - set(known)):
                notify(
                    f"{table.path}: the column {table.titles[name]!r} has {listed(unknown)}, "
                    "which the training "
                    "file does not. They count as none of its categories."
                )
        return torch.from_numpy(np.column_stack(columns).astype(np.float64))


def _looks_like_an_id(title: str, values: np.ndarray) -> bool:
    if re.search(r"(?i:(^|[\W_])(id|uuid|index)$)|[a-z](Id|ID)$", title):
        return not title.casefold().endswith("index") or title.casefold() == "index"
    if len(values) < ENOUGH_TO_JUDGE or len(set(values)) < len(values):
        return False
    return values.dtype == object or bool((values == values.round()).all())
