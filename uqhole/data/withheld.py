"""Rows that are kept out of training by a column's value, to serve as real but unfamiliar inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqhole.core.text import fold
from uqhole.data.examples import Subset
from uqhole.data.labels import positions
from uqhole.data.tables.columns import Columns, value_of
from uqhole.errors import listed, require

TARGET = "target"


@dataclass(frozen=True)
class Withheld:
    """Applies ``data.ood_rows``: some classes, some categories, or a column's numbers from a limit up."""

    name: str
    column_index: int | None
    values: Any

    @classmethod
    def of(cls, option: dict[str, Any], columns: Columns | None) -> "Withheld":
        require(len(option) == 1, "data.ood_rows names one column, as in {island: [Dream]} or {age: 60}.")
        ((title, values),) = option.items()
        several = values if isinstance(values, list) else [values]
        if title == TARGET:
            return cls("held_out_class", None, several)
        name, inputs = fold(title), columns.inputs if columns else []
        require(
            name in inputs, f"data.ood_rows names {title!r}, but the inputs are {listed([TARGET, *inputs])}."
        )
        assert columns
        if name not in columns.categories:
            require(
                isinstance(values, int | float),
                f"data.ood_rows needs a number for {title!r}, from which it holds out.",
            )
            return cls("held_out_region", inputs.index(name), values)
        known = columns.categories[name]
        words = [str(value) if name in columns.exact else fold(str(value)) for value in several]
        by_value = {value_of(word): word for word in known}  # YAML reads the code 1e3 as a number
        words = [word if word in known else by_value.get(value_of(word), word) for word in words]
        require(
            set(words) <= set(known), f"data.ood_rows has {listed(words)}, but {title!r} has {listed(known)}."
        )
        return cls("held_out_category", inputs.index(name), list(map(known.index, words)))

    def split(self, examples: Subset) -> tuple[Subset, Subset]:
        """Split examples into those that stay and those that are held out."""
        if self.column_index is None:
            inside = positions(np.asarray(examples.labels), self.values) >= 0
        else:
            column = examples.inputs[:, self.column_index].numpy()
            inside = np.isin(column, self.values) if isinstance(self.values, list) else column >= self.values
        return examples.partition(inside)
