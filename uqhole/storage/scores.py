"""The table with a row an example, as ``scores.csv`` and a loaded model give it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.storage.files import read_csv


def score_rows(name: str, index: Any, labels: Any, columns: dict[str, Any]) -> pd.DataFrame:
    """One set's part of ``scores.csv``."""
    # As objects, so that whole numbers stay whole beside another set's missing labels.
    label = pd.Series(labels, range(len(index)), dtype=object)
    return pd.DataFrame({"set": name, "index": index, "label": label} | columns)


def probabilities_last(columns: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(columns.items(), key=lambda item: item[0].startswith(("p_", "scaled_p_"))))


def label_type(classes: Sequence[Any] | None) -> str:
    """What a CSV file cannot show."""
    return {bool: "Boolean", str: "text"}.get(type(classes[0]), "number") if classes else "number"


def read_scores(path: Path, labels: str | None = None) -> pd.DataFrame:
    """``scores.csv``, with labels of this ``label_type``; or else as numbers if they all are."""
    rows = read_csv(path, ["set", "label", "prediction", "file", "reason"])
    for column in ("label", "prediction"):
        if labels == "Boolean":
            rows[column] = rows[column].map(
                lambda text: {"True": True, "False": False}.get(text, text or None)
            )
        elif labels != "text" and not rows[column].str.match(r"0\d").any():  # a code, whose zeros count
            with suppress(ValueError):
                rows[column] = pd.to_numeric(rows[column])
    return rows
