"""Frames or arrays written from raw inputs, where no user's rows exist: in a run, or for made-up rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import torch

from uqhole.core import timestamps
from uqhole.core.cycles import cycles_in, recurring
from uqhole.core.inputs import Inputs, WithRaw, prepared
from uqhole.core.rarity import on_grids, sparse_grids
from uqhole.core.robust import coarse_steps, robust_moments
from uqhole.data.readers.in_memory import as_array
from uqhole.errors import UserError, require

Fitted = TypeVar("Fitted")

Form = Literal["given", "categories", "numbers"]
"""As they were given; with text in pandas' ``category`` type; or with no gaps, dates or text, and with a
column for each category after the others, as ``pandas.get_dummies`` has them."""

MICROSECONDS = 86_400e6  # in a day
CYCLE_STEPS = 1e6
MOST_VALUES = 5_000_000  # that the medians are taken over


@dataclass(frozen=True)
class Frames:
    """Plain values, so that a checkpoint holds them. ``layout`` is ``Columns.frame_layout``, or None.

    A gap or a category that training never had gets the column's ``typical`` value, since most estimators
    would refuse the whole batch for it. Such a row is flagged. ``seen`` has the codes of each column of
    categories, by its place. Unless it ``reads_raw``, the rows are the inputs that a network gets.
    """

    layout: dict[str, dict[str, Any]] | None
    typical: list[float]
    has_gaps: list[bool]
    seen: dict[int, list[int]]
    cycles: dict[int, dict[str, Any]]
    form: Form = "given"
    reads_raw: bool = True
    cycle_steps: float | None = None
    """What recurs in a date is rounded to these parts of 1, since a tree may split at its last digits."""

    @classmethod
    def fit(cls, raw: np.ndarray, layout: dict[str, dict[str, Any]] | None) -> "Frames":
        some = raw[:: raw.size // MOST_VALUES + 1]
        x = torch.from_numpy(some.copy())
        medians, _, spreads = robust_moments(on_grids(x, sparse_grids(x)))
        steps = coarse_steps(spreads)  # since a median is one row's exact value
        typical = ((medians / steps).round() * steps).where(spreads > 0, medians).tolist()
        seen = {}
        for place in (column["place"] for column in (layout or {}).values() if column["values"]):
            codes, counts = np.unique(raw[:, place].astype(int), return_counts=True)
            seen[place], typical[place] = codes.tolist(), float(codes[counts.argmax()])
        dates = [column["place"] for column in (layout or {}).values() if column.get("recurs")]
        cycles = {place: cycles_in(torch.from_numpy(some[:, place].copy())) for place in dates}
        return cls(layout, typical, np.isnan(raw).any(0).tolist(), seen, cycles, cycle_steps=CYCLE_STEPS)

    def choices(self, takes_text: bool) -> list["Frames"]:
        """List the forms to try in turn. A model that takes no text would read the category "2" as 2."""
        types = {column["type"] for column in (self.layout or {}).values()}
        forms: list[Form] = ["given", "categories"] if "object" in types else ["given"]
        if "text" in types:
            forms = forms if takes_text else []
        elif types & {"object", "category", "date", "duration"}:
            forms = [*forms, "numbers"] if takes_text else ["numbers", *forms]
        elif any(self.has_gaps):
            forms.append("numbers")
        return [replace(self, form=form) for form in forms]

    def rows(self, x: Inputs) -> pd.DataFrame | np.ndarray:
        """Write a method's inputs as its estimator takes them."""
        return self(numbers_of(x, self.reads_raw), x.texts if self.reads_raw else ())

    def filled(self, raw: torch.Tensor) -> torch.Tensor:
        """Put the typical value in the place of each gap or category that the estimator never saw."""
        is_new = [self.form == "numbers" or not has_gaps for has_gaps in self.has_gaps]
        odd = raw.isnan() & torch.tensor(is_new, dtype=torch.bool)
        for place, codes in self.seen.items():
            low, high = codes[0] - 1, codes[-1] + 1  # a table to look up in, since isin is not exported
            is_unseen = torch.from_numpy(np.isin(np.arange(low, high + 1), codes, invert=True))
            odd[:, place] = is_unseen[raw[:, place].nan_to_num(low).clamp(low, high).long() - low]
        return torch.where(odd, raw.new_tensor(self.typical), raw)

    def __call__(self, raw: np.ndarray, texts: tuple[np.ndarray, ...] = ()) -> pd.DataFrame | np.ndarray:
        raw = self.filled(torch.tensor(raw)).numpy()
        if not self.layout:
            return raw
        columns: dict[str, Any] = {}
        dummies: dict[str, Any] = {}
        for title, column in self.layout.items():
            values, names = raw[:, column["place"]], column["values"]
            if column["type"] == "text":
                columns |= {title: texts[column["text"]]} if texts else {}
            elif self.form == "numbers" and column.get("recurs"):
                turns = self._recurring(torch.from_numpy(values.copy()), column["place"]).numpy()
                dummies |= {f"{title}_{place}": turn for place, turn in enumerate(turns.T)}
            elif not names:
                columns[title] = self._numbers(values, column)
            elif _is_boolean(column):
                columns[title] = np.array(names)[values.astype(int)]
            elif self.form == "numbers":
                dummies |= {f"{title}_{names[code]}": values == code for code in self.seen[column["place"]]}
            else:
                columns[title] = self._categories(values.astype(int), column)
        # Dates in which nothing recurs leave no column, and an estimator needs one to learn a mean.
        return pd.DataFrame(columns | dummies or {"constant": np.zeros(len(raw))})

    def as_numbers(self, raw: torch.Tensor) -> torch.Tensor:
        """Give ``filled`` inputs the form ``numbers``, in operations that can be exported."""
        columns, dummies = [], []
        for column in (self.layout or {}).values():
            values, names = raw[:, (place := column["place"]), None], column["values"]
            if column.get("recurs"):
                dummies.append(self._recurring(values[:, 0], place))
            elif names and not _is_boolean(column):
                dummies.append(values == raw.new_tensor(self.seen[place]))
            elif column["type"] != "text":
                columns.append(values == names.index(True) if names else values)
        return torch.cat([part.to(raw) for part in columns + dummies], 1) if self.layout else raw

    def _recurring(self, days: torch.Tensor, place: int) -> torch.Tensor:
        turns = recurring(days, self.cycles[place])
        return (turns * self.cycle_steps).round() / self.cycle_steps if self.cycle_steps else turns

    def _numbers(self, values: np.ndarray, column: dict[str, Any]) -> Any:
        kind = column["type"]
        if kind not in ("date", "duration"):
            return in_type(values, kind)
        if self.form == "numbers":
            return values
        if column.get("numbering"):
            return timestamps.to_numbers(values, column["numbering"])
        return as_times(values, column["zone"], kind == "duration")

    def _categories(self, codes: np.ndarray, column: dict[str, Any]) -> Any:
        names = pd.Series([np.nan if name is None else name for name in column["values"]])
        values = names.iloc[codes].reset_index(drop=True)
        if self.form == "given" and column["type"] == "object":
            return values
        return pd.Categorical(
            values, names.iloc[self.seen[column["place"]]].dropna().drop_duplicates().sort_values()
        )


def _is_boolean(column: dict[str, Any]) -> bool:
    return all(isinstance(name, bool) for name in column["values"]) and column["type"] == "object"


def numbers_of(x: Inputs, reads_raw: bool) -> np.ndarray:
    """Return a method's raw or prepared inputs as [rows, width]."""
    require(
        isinstance(x, WithRaw) or not reads_raw,
        "This Estimator takes the data as it was read. Give it to uqhole.load(...).predict, or hand the "
        "Trainer the DataModule itself.",
    )
    return as_array((x.raw if reads_raw else prepared(x)).flatten(1))


def fit_in_some_form(
    fit: Callable[[Frames], Fitted], x: Inputs, layout: dict[str, Any] | None, takes_text: bool
) -> tuple[Frames, Fitted]:
    """Call ``fit`` with each form of the training inputs, until it takes one. Text is hashed last of all."""
    choices, errors = [], []
    if isinstance(x, WithRaw):
        choices += Frames.fit(numbers_of(x, True), layout).choices(takes_text)
    if not isinstance(x, WithRaw) or x.texts:
        choices += replace(Frames.fit(numbers_of(x, False), None), reads_raw=False).choices(takes_text)
    for frames in choices:
        try:
            return frames, fit(frames)
        except Exception as error:  # each library has its own types
            errors.append(error)
    reasons = dict.fromkeys(" ".join(str(error).split())[:400] for error in errors)
    raise UserError(f"model.estimator cannot be fitted: {' Or: '.join(reasons)}") from errors[0]


def in_type(numbers: np.ndarray, dtype: str) -> np.ndarray:
    """Cast numbers, unless a type of whole numbers would change them."""
    with np.errstate(all="ignore"):
        typed = numbers.astype(dtype)
    return typed if typed.dtype.kind == "f" or (typed == numbers).all() else numbers


def as_times(days: np.ndarray, zone: str | None, is_duration: bool = False) -> Any:
    """Turn numbers of days into durations, or into times in a zone, where "" is none."""
    elapsed = pd.to_timedelta((days * MICROSECONDS).round(-1), unit="us")
    if is_duration:
        return elapsed
    times = pd.Timestamp(0, unit="us") + elapsed
    return times if zone == "" else times.tz_localize("UTC").tz_convert(zone or "UTC")
