"""The table with a row an example, as ``scores.csv`` and a loaded model give it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.metrics.uncertainty import Scores
from uqhole.storage.files import read_csv

_POSTHOC = ("scaled_confidence", "lower", "upper", "conformal_size")


def score_columns(scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:
    """From ``prediction`` on. ``classes`` is None in regression, which has no confidence."""
    names, prediction = np.asarray(classes), scores["prediction"].numpy()
    columns: dict[str, Any] = {"prediction": names[prediction] if classes else prediction}
    for name in ("confidence", *UNCERTAINTIES):
        columns[name] = scores[name].numpy() if name in scores else np.full(len(prediction), np.nan)
    added = (*_POSTHOC, *(() if classes else ("scaled_total",)))
    columns |= {name: scores[name].numpy() for name in added if name in scores}
    if "conformal_set" in scores:
        sets = (names[inside].tolist() for inside in scores["conformal_set"].numpy())
        columns["conformal_set"] = [json.dumps(inside, ensure_ascii=False) for inside in sets]
    for prefix in ("", "scaled_"):
        if (probabilities := scores.get(f"{prefix}probabilities")) is not None:
            each = zip(classes or (), probabilities.float().numpy().T, strict=True)
            columns |= {f"{prefix}p_{name}": column for name, column in each}
    return columns


def flagged(epistemic: np.ndarray, threshold: float | None, has_new_category: Tensor) -> Any:
    """Whether a row is more uncertain than the threshold, or has a category that training never saw."""
    new = has_new_category.numpy()
    return np.where(new, True, None) if threshold is None else (epistemic > threshold) | new  # type: ignore[call-overload]


def score_rows(name: str, index: Any, labels: Any, columns: dict[str, Any]) -> pd.DataFrame:
    """One set's part of ``scores.csv``."""
    # As objects, so that whole numbers stay whole beside another set's missing labels.
    label = pd.Series(labels, range(len(index)), dtype=object)
    return pd.DataFrame({"set": name, "index": index, "label": label} | columns)


def probabilities_last(columns: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(columns.items(), key=lambda item: item[0].startswith(("p_", "scaled_p_"))))


def read_scores(path: Path) -> pd.DataFrame:
    """``scores.csv``, with labels as numbers if they all are, and otherwise as the user spelt them."""
    rows = read_csv(path, ["set", "label", "prediction", "file"])
    for column in ("label", "prediction"):
        with suppress(ValueError):
            if not rows[column].str.match(r"0\d").any():  # a code, whose zeros count
                rows[column] = pd.to_numeric(rows[column])
    return rows
