"""Why a row lies outside the training data, in a few words."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from uqhole.core.ranges import Ranges, extents
from uqhole.core.text import fold
from uqhole.data.tables.columns import RARE, Columns
from uqhole.data.tables.dates import as_time

MOST_NAMED, LEAST_SHARE = 3, 0.15


def format_number(value: float, digits: int = 3) -> str:
    """Write a number briefly, as in 412, 2,029, 0.00479 or 1e6."""
    if 10**digits <= abs(value) < 1e6:
        return f"{value:,.0f}"
    text = re.sub(r"e\+?(-?)0*", r"e\1", f"{value:z.{digits}g}")
    return text if "e" in text else f"{float(text):,.{digits}g}"


def input_name(place: int, columns: Columns | None, dimensions: int) -> str:
    """Name one input, for messages. ``dimensions`` counts the axes of a batch."""
    if columns:
        name = columns.inputs[place]
        return columns.titles.get(name, name)
    return {2: f"input {place}", 3: f"sensor {place}"}.get(dimensions, "a pixel")


def format_values(values: Sequence[float], place: int, columns: Columns | None) -> list[str]:
    """Write a value and the training's two extremes in their column's form, with enough digits."""
    name = columns.numeric[place] if columns else ""
    if columns and name in columns.dates:
        times = [as_time(value, columns.dates[name]["zone"]) for value in values]
        return [str(time).removeprefix("1970-01-01 ").removesuffix(" 00:00:00") for time in times]
    if columns and name in columns.durations and max(map(abs, values)) < 1e5:
        return [str(pd.Timedelta(seconds=round(86400 * value))).removeprefix("0 days ") for value in values]
    size, width = max(map(abs, values[1:])), values[2] - values[1] or abs(values[0] - values[1])
    digits = max(3, 2 + math.ceil(math.log10(size / width))) if size and 0 < width < math.inf else 3
    return [format_number(value, digits) for value in values]


def reasons(x: Tensor, ranges: Ranges, columns: Columns | None, unknown: Mapping[int, str]) -> np.ndarray:
    """Say why each raw input is outside the ranges, or "". ``unknown`` has rows' unknown categories."""
    found, count = np.full(len(x), "", object), len(ranges.lower)
    faults, ends = ranges.faults(x), [end.numpy() for end in extents(x, count)]
    for kind, mask in faults.items():
        for row in np.flatnonzero(mask.numpy().any(1) & (found == "")).tolist():
            place = int(mask.numpy()[row].argmax()) + count * (kind == "unknown")
            name = input_name(place, columns, 4 if count == 1 and x.dim() > 2 else x.dim())
            if kind == "blank":
                found[row] = "every input is missing"
            elif kind == "far":
                low, high = (float(end[row, place]) for end in ends)
                values = [low if low < ranges.lower[place] else high, ranges.low[place], ranges.high[place]]
                value, least, most = format_values(values, place, columns)
                usual = f"had {least} to {most}" if values[1] < values[2] else f"averaged {least}"
                usual += ", apart from outliers" if place in ranges.outliers else ""
                usual = "had only gaps there" if place in ranges.empty else usual
                found[row] = f"{name} is {value}; training {usual}"
            elif kind == "unknown" and (category := _category(x[row], place, columns, unknown.get(row))):
                found[row] = f"{name} is {category}"
            else:
                found[row] = f"{name} is missing; training had no gaps there"
    return found


def novel_columns(x: Tensor, ranges: Ranges, columns: Columns | None, shares: Tensor | None) -> list[str]:
    """Name what makes each row [rows, columns] novel, or give "".

    That is any value beyond the training range; or else the columns with large ``shares`` of the row's
    distance from familiar rows.
    """
    numbers, found = x.double().numpy()[:, : len(ranges.low)], []
    is_watched = np.isfinite(ranges.upper) & np.less(ranges.low, ranges.high)
    widths = np.where(is_watched, np.subtract(ranges.high, ranges.low), np.inf)
    beyond = np.nan_to_num(np.fmax(ranges.low - numbers, numbers - ranges.high) / widths)
    beyond[(numbers < ranges.lower) | (numbers > ranges.upper)] = 0  # outliers that training had too
    for row, excess in enumerate(beyond):
        if excess.max(initial=0) > 0:
            place = int(excess.argmax())
            values = [numbers[row, place], ranges.low[place], ranges.high[place]]
            value, least, most = format_values(values, place, columns)
            found.append(f"{input_name(place, columns, 2)} is {value}; training had {least} to {most}")
            continue
        largest = [] if shares is None else sorted(enumerate(shares[row].tolist()), key=lambda pair: -pair[1])
        names = [
            input_name(place, columns, 2) for place, share in largest[:MOST_NAMED] if share > LEAST_SHARE
        ]
        found.append(f"few training rows were like it in {' and '.join(names)}" if names else "")
    return found


def _category(row: Tensor, place: int, columns: Columns | None, unknown: str | None) -> str:
    """Name a row's unfamiliar category and how often training had it, or give "" for a gap."""
    assert columns
    code, known = int(row[place]), columns.categories[columns.inputs[place]]
    word, may_be_rare = "" if code < 0 else known[code], RARE in known
    if unknown and (code < 0 or word == RARE):
        word = unknown
        may_be_rare |= fold(word) in map(fold, known)  # since no rare spelling is stored either
    return word and f"{word[:60]!r}, which training {'seldom or never' if may_be_rare else 'never'} had"
