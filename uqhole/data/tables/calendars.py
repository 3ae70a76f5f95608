"""How a column of dates is read: as it shows, as the user says, or as in training. Doubt is an error."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from uqhole.core import timestamps
from uqhole.core.rarity import is_rare
from uqhole.data.tables import dates
from uqhole.data.tables.dates import Calendar
from uqhole.data.tables.table import Table
from uqhole.errors import UserError


def _cells(table: Table, name: str) -> pd.Series:
    return table.columns[name].astype("string[pyarrow]").mask(table.is_missing(name), "")


def _day_first(table: Table, name: str) -> bool | None:
    """Tell whether the training file's dates have the day first, as the user says or as they show."""
    if table.style.day_first is not None:
        return table.style.day_first
    days, months, _ = dates.orders(_cells(table, name))
    return bool(days.sum() >= months.sum()) if days.any() or months.any() else None


def numbering_of(table: Table, name: str, is_time: bool = False) -> str | None:
    """Name the way in which a column's numbers are dates, if they are. If it ``is_time``, any title does."""
    if is_time or name not in table.numberings:
        title = "date" if is_time else table.titles[name]
        with suppress(UserError):  # which reading the column will report
            table.numberings[name] = timestamps.numbering_of(title, table.numbers(name))
    return table.numberings.setdefault(name, None)


def holds_dates(table: Table, name: str) -> bool:
    if table.is_numeric(name):
        return bool(numbering_of(table, name))
    return dates.look_like_dates(table.present(name))


def calendar_of(table: Table, name: str) -> Calendar:
    """Work out how a training column's dates are read. Two-digit years will be those nearest to them."""
    if table.is_numeric(name):
        return Calendar(numbering=numbering_of(table, name))
    cells, first_year = _cells(table, name), table.style.first_year
    table.refuse(
        name,
        (dates.short_years(cells) > dates.LATEST_PLAIN_YEAR) & (first_year is None),
        "{} does not say its century. Set data.first_year to the earliest year that can be meant, such as "
        "1930.",
    )
    named = set(dates.offsets(cells).tolist()) - {""}
    zone = table.zones.get(name) or (None if len(named) > 1 else next(iter(named), ""))
    calendar = Calendar(_day_first(table, name), first_year or Calendar.first_year, zone)
    if first_year or is_rare(len(table.present(name)), table.size):  # or it would tell one person's year
        return calendar
    days = read_days(table, name, calendar)
    return replace(calendar, first_year=dates.as_time((np.nanmin(days) + np.nanmax(days)) / 2).year - 50)


def read_days(table: Table, name: str, stored: Calendar) -> np.ndarray:
    """Read a column as days since 1970, with NaN where a value is missing."""
    present = ~table.is_missing(name)
    if stored.numbering and table.is_numeric(name):
        numbers = torch.tensor(table.numbers(name))
        wrong = timestamps.is_impossible(numbers, stored.numbering).numpy()
        advice = "Correct it, or list it in data.missing."
        table.refuse(name, wrong, f"{{}} is not a date in {stored.numbering}. {advice}")
        return timestamps.to_days(numbers, stored.numbering).numpy()
    cells = _cells(table, name)
    first_year = table.style.first_year or stored.first_year
    day_first = stored.day_first if table.style.day_first is None else table.style.day_first
    days, months, doubtful = dates.orders(cells)
    if day_first is None:
        problem = "{} could have the day or the month first. Set data.day_first to true or false."
        table.refuse(name, doubtful, problem)
    else:
        own, usual = ("month", "day") if day_first else ("day", "month")
        problem = f"{{}} has the {own} first, but the column is read with the {usual} first."
        table.refuse(name, months if day_first else days, f"{problem} Write all of its dates one way.")
    values = dates.to_days(cells, Calendar(day_first, first_year, stored.zone))
    dated = np.isfinite(values) & table.is_text(name)
    table.refuse(name, present & ~dated, "{} is not a date. Correct it, or list it in data.missing.")
    if stored.zone is None:
        problem = "{} has no time zone, and the training file has several. Add its own, as in 12:00+01:00."
        table.refuse(name, present & (dates.offsets(cells) == ""), problem)
    elif not (stored.zone or stored.numbering):
        problem = (
            "{} has a time zone, and the training file's times have none. Write it as they were written."
        )
        table.refuse(name, dates.offsets(cells) != "", problem)
    return values
