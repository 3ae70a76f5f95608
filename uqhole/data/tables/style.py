"""What the user says of how their files are written."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from uqhole.core.text import fold
from uqhole.data.tables.numerals import Mark
from uqhole.errors import UserError, require


@dataclass(frozen=True)
class Style:
    """Holds the ``data.*`` options of these names. A ``later`` file is any but the training file."""

    decimal: Mark | None = None
    encoding: str | None = None
    columns: tuple[str, ...] = ()
    day_first: bool | None = None
    case_sensitive: bool | None = None
    first_year: int | None = None
    missing: tuple[tuple[str, float | str], ...] | None = None
    """Each code for a gap, after the folded name of its column, or after "" if it holds for all."""
    target: str | None = None
    later: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Style":
        given = {field.name: options[field.name] for field in fields(cls) if field.name in options}
        try:
            codecs.lookup(given.get("encoding") or "utf-8")
        except LookupError:
            raise UserError(
                f"data.encoding {given['encoding']!r} is unknown. Give a name such as cp1251 or shift_jis."
            ) from None
        year = given.get("first_year")
        require(
            year is None or 1700 <= year <= 2100,
            f"data.first_year is a year from 1700 to 2100, such as 1950, not {year}.",
        )
        given["columns"] = tuple(given.get("columns") or ())
        if (missing := given.get("missing")) is not None and not isinstance(missing, tuple):
            each = missing if isinstance(missing, Mapping) else {"": missing}
            lists = {fold(name): own if isinstance(own, list) else [own] for name, own in each.items()}
            given["missing"] = tuple((name, code) for name, own in lists.items() for code in own)
        return cls(**given)
