"""How a column of dates is read: as it shows, as the user says, or as in training. Doubt is an error."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from uqhole import timestamps
from uqhole.data.readers import dates
from uqhole.data.readers.dates import Calendar
from uqhole.data.readers.tables import Table
from uqhole.errors import UserError


def _cells(table: Table, name: str) -> pd.Series:
    return table.columns[name].astype("string[pyarrow]").mask(table.is_missing(name), "")


def _day_first(table: Table, name: str, stored: bool | None) -> bool | None:
    days, months, doubtful = dates.orders(_cells(table, name))
    if days.any():
        table.refuse(name, months, "{} has the month first, and other dates the day. Write them all one way.")
    if days.any() or months.any():
        return bool(days.any())
    known = stored if table.style.day_first is None else table.style.day_first
    advice = "Set data.day_first to true or false."
    table.refuse(name, doubtful & (known is None), f"{{}} could have the day or the month first. {advice}")
    return known


def numbering_of(table: Table, name: str, is_time: bool = False) -> str | None:
    """How a column of numbers spells dates, if it does.

    If the user says that it ``is_time``, any title will do.
    """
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
    """Of the training file. Unless the user says, later two-digit years are those nearest to its dates."""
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
    calendar = Calendar(_day_first(table, name, None), first_year or Calendar.first_year, zone)
    if first_year:
        return calendar
    days = read_days(table, name, calendar)
    return replace(calendar, first_year=dates.as_time((np.nanmin(days) + np.nanmax(days)) / 2).year - 50)


def read_days(table: Table, name: str, stored: Calendar) -> np.ndarray:
    """Since 1970, with NaN where a value is missing."""
    present = ~table.is_missing(name)
    if stored.numbering and table.is_numeric(name):
        numbers = table.numbers(name)
        values = timestamps.checked_days(numbers, stored.numbering)
        wrong = present & np.isnan(values) & ~np.isin(numbers, timestamps.NO_DATE)
        table.refuse(name, wrong, f"{{}} is not a date in {stored.numbering}. Correct it, or leave it empty.")
        return values
    cells = _cells(table, name)
    first_year = table.style.first_year or stored.first_year
    values = dates.to_days(
        cells, Calendar(_day_first(table, name, stored.day_first), first_year, stored.zone)
    )
    dated = np.isfinite(values) & table.is_text(name)
    table.refuse(name, present & ~dated, "{} is not a date. Correct it, or leave the cell empty.")
    if stored.zone is None:
        problem = "{} has no time zone, and the training file has several. Add its own, as in 12:00+01:00."
        table.refuse(name, present & (dates.offsets(cells) == ""), problem)
    elif not (stored.zone or stored.numbering):
        problem = (
            "{} has a time zone, and the training file's times have none. Write it as they were written."
        )
        table.refuse(name, dates.offsets(cells) != "", problem)
    return values
