"""Raw inputs as a user would hand them to their own estimator: the table's frame, or an array."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from uqhole.core import timestamps
from uqhole.core.cycles import cycles_in, recurring
from uqhole.core.rarity import on_grids, sparse_grids
from uqhole.core.robust import coarse_steps, robust_moments

Form = Literal["given", "categories", "numbers"]
"""As they were given; with text in pandas' ``category`` type; or with no gaps, dates or text, and with a
column for each category after the others, as ``pandas.get_dummies`` has them."""

MICROSECONDS = 86_400e6  # in a day
MOST_VALUES = 5_000_000  # that the medians are taken over


@dataclass(frozen=True)
class Frames:
    """Plain values, so that a checkpoint holds them. ``layout`` is ``Columns.frame_layout``, or None.

    A gap or a category that training never had gets the column's ``typical`` value, since most estimators
    would refuse the whole batch for it. Such a row is flagged. ``seen`` has the codes of each column of
    categories, by its place.
    """

    layout: dict[str, dict[str, Any]] | None
    typical: list[float]
    has_gaps: list[bool]
    seen: dict[int, list[int]]
    cycles: dict[int, dict[str, Any]]
    form: Form = "given"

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
        return cls(layout, typical, np.isnan(raw).any(0).tolist(), seen, cycles)

    def choices(self, takes_text: bool) -> list["Frames"]:
        """The forms to try in turn. A model that takes no text would read the category "2" as a number."""
        types = {column["type"] for column in (self.layout or {}).values()}
        forms: list[Form] = ["given", "categories"] if "object" in types else ["given"]
        if types & {"object", "category", "date", "duration"}:
            forms = [*forms, "numbers"] if takes_text else ["numbers", *forms]
        elif any(self.has_gaps):
            forms.append("numbers")
        return [replace(self, form=form) for form in forms]

    def __call__(self, raw: np.ndarray) -> pd.DataFrame | np.ndarray:
        raw = raw[:, : len(self.typical)]  # without any text
        odd = np.isnan(raw) & (self.form == "numbers" or ~np.array(self.has_gaps))
        for place, codes in self.seen.items():
            odd[:, place] = ~np.isin(raw[:, place], codes)
        raw = np.where(odd, np.array(self.typical, raw.dtype), raw)
        if not self.layout:
            return raw
        columns: dict[str, Any] = {}
        dummies: dict[str, Any] = {}
        for title, column in self.layout.items():
            values, names = raw[:, column["place"]], column["values"]
            if self.form == "numbers" and column.get("recurs"):
                turns = recurring(torch.from_numpy(values.copy()), self.cycles[column["place"]]).numpy()
                dummies |= {f"{title}_{place}": turn for place, turn in enumerate(turns.T)}
            elif not names:
                columns[title] = self._numbers(values, column)
            elif all(isinstance(name, bool) for name in names) and column["type"] == "object":
                columns[title] = np.array(names)[values.astype(int)]
            elif self.form == "numbers":
                dummies |= {f"{title}_{names[code]}": values == code for code in self.seen[column["place"]]}
            else:
                columns[title] = self._categories(values.astype(int), column)
        return pd.DataFrame(columns | dummies)

    def _numbers(self, values: np.ndarray, column: dict[str, Any]) -> Any:
        kind = column["type"]
        if kind not in ("date", "duration"):
            with np.errstate(all="ignore"):
                typed = values.astype(kind)
            return typed if typed.dtype.kind == "f" or (typed == values).all() else values
        if self.form == "numbers":
            return values
        if column.get("numbering"):
            return timestamps.to_numbers(values, column["numbering"])
        elapsed = pd.to_timedelta((values * MICROSECONDS).round(-1), unit="us")
        if kind == "duration":
            return elapsed
        times = pd.Timestamp(0, unit="us") + elapsed
        return times if column["zone"] == "" else times.tz_localize("UTC").tz_convert(column["zone"] or "UTC")

    def _categories(self, codes: np.ndarray, column: dict[str, Any]) -> Any:
        names = pd.Series([np.nan if name is None else name for name in column["values"]])
        values = names.iloc[codes].reset_index(drop=True)
        if self.form == "given" and column["type"] == "object":
            return values
        return pd.Categorical(
            values, names.iloc[self.seen[column["place"]]].dropna().drop_duplicates().sort_values()
        )
