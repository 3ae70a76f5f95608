"""Lifting the way in which a model of format 1 prepared its data."""

import math
from typing import Any

from uqhole.storage.files import FORMAT

_STYLE = ("decimal", "encoding", "columns", "day_first", "case_sensitive")
_FIRST_YEAR = 1976  # two-digit years were read as those within 50 years of the day


def lift_preprocessing(state: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Lift the state of a DataModule that had these ``options``."""
    if state.get("format", 1) > 1:
        return state
    table = state["table"] and state["table"] | {"columns": _lift_columns(state["table"]["columns"])}
    categories = list(table["columns"]["categories"].values()) if table else []
    return {
        "format": FORMAT,
        "scaling": {"each": False} | state["scaling"] | {"ranges": _ranges(state["scaling"], categories)},
        "targets": state["targets"],
        "table": table,
        "resizing": state.get("resizing", [224 if options.get("encoder") else 32, "bilinear"]),
        "style": {name: options[name] for name in _STYLE if name in options},
        "encoder": options.get("encoder"),
        # Version 0.1 let copies fall on both sides, and another split would test on rows that it trained on.
        "splits_copies": "provenance" not in state,
        "provenance": state.get("provenance"),
    }


def _lift_columns(columns: dict[str, Any]) -> dict[str, Any]:
    calendar = {"first_year": _FIRST_YEAR, "zone": "UTC"}
    lacking: dict[str, Any] = {"order": [], "header": [], "marks": {}, "coded_target": False, "durations": []}
    lacking |= {"titles": {}, "types": {}, "spellings": {}}
    return (
        lacking
        | columns
        | {
            "dates": {
                name: calendar | {"day_first": first} for name, first in columns.get("dates", {}).items()
            },
            "exact": list(columns["categories"]) if columns.get("exact") else [],
        }
    )


def _ranges(scaling: dict[str, Any], categories: list[list[str]]) -> dict[str, Any] | None:
    """Estimate the ranges from the means and standard deviations. Any gaps are not known."""
    means, stds = scaling["mean"], scaling["std"]
    if scaling["pixels"]:
        return None
    reach = max(8, math.sqrt(2 * len(means)))
    if not any(means) and set(stds) <= {1}:  # it was not standardised
        reach = math.inf
    if len(scaling["raw_shape"]) == 3:  # one range for an image, whose brightest pixels stand far out
        means, stds, reach = [sum(means) / len(means)], [max(stds) + max(means) - min(means)], 10 * reach
    # In a column of mostly zeros, the usual other value is the mean square over the mean.
    sparse = [median == 0 and mean != 0 for median, mean in zip(scaling["fill"] or means, means, strict=True)]
    units = [max(s, (s**2 + m**2) / abs(m)) if z else s for m, s, z in zip(means, stds, sparse, strict=True)]
    return {
        "lower": [mean - reach * unit for mean, unit in zip(means, units, strict=True)],
        "upper": [mean + reach * unit for mean, unit in zip(means, units, strict=True)],
        "low": means,
        "high": means,
        "gaps": [True] * len(means),
        "categories": [[True] * len(values) for values in categories],
        "gap_codes": [values.index("") if "" in values else -1 for values in categories],
    }
