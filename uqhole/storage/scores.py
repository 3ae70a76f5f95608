"""Builds and reads the table with a row an example, as ``scores.csv`` and a loaded model give it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.storage.files import read_csv

_BOOLEANS = {"True": True, "False": False, "": None}


def label_columns(labels: Any, targets: Sequence[str] | None) -> dict[str, Any]:
    if np.ndim(labels) < 2:
        return {"label": labels}
    return {f"label_{name}": column for name, column in zip(targets or (), labels.T, strict=False)}


def score_rows(
    name: str, index: Any, labels: Any, columns: dict[str, Any], targets: Sequence[str] | None = None
) -> pd.DataFrame:
    """Build one set's part of ``scores.csv``."""
    # As objects, so that whole numbers stay whole beside another set's missing labels.
    given = {
        title: pd.Series(column, range(len(index)), dtype=object)
        for title, column in label_columns(labels, targets).items()
        if column is not None or not targets
    }
    return pd.DataFrame({"set": name, "index": index} | given | columns)


def probabilities_last(columns: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(columns.items(), key=lambda item: item[0].startswith(("p_", "scaled_p_"))))


def label_type(classes: Sequence[Any] | None) -> str:
    """Name the classes' type, which a CSV file cannot show."""
    return {bool: "Boolean", str: "text"}.get(type(classes[0]), "number") if classes else "number"


def read_scores(path: Path, labels: str | None = None) -> pd.DataFrame:
    """Read ``scores.csv``, with labels of this ``label_type``, or else as numbers if they all are."""
    rows = read_csv(path, ["set", "label", "prediction", "file", "reason"])
    for column in {"label", "prediction"} & set(rows):
        if labels == "Boolean":
            rows[column] = rows[column].map(lambda text: _BOOLEANS.get(text, text))
        elif labels != "text" and not rows[column].str.match(r"0\d").any():  # a code, whose zeros count
            with suppress(ValueError):
                rows[column] = pd.to_numeric(rows[column])
    return rows
