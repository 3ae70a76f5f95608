"""Error, coverage and flags in each slice of some rows, from the columns of ``scores.csv``."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from uqhole.adapters.intake import Intake
from uqhole.adapters.labels import column_of, table_in, titles_of, with_dates_read
from uqhole.core.text import fold
from uqhole.data.readers.in_memory import as_array
from uqhole.data.tables.frames import typed_column
from uqhole.errors import UserError, require, suggestion
from uqhole.metrics.uncertainty import Scores
from uqhole.storage.scores import label_columns

PARTS = 5
MISSING, NEW_CLASS = "(missing)", "(new class)"
_OF_A_TARGET = ("label", "prediction", "lower", "upper", "conformal_set")


def labels_in(scores: Scores, classes: list[Any] | None, targets: list[str] | None) -> dict[str, Any]:
    """Give the columns of labels, with gaps for those that have not arrived."""
    labels = scores["label"].numpy()
    if classes:  # spelt as the predictions are; a new class has the index −1
        labels = np.array([*np.asarray(classes).tolist(), NEW_CLASS], object)[labels]
    arrived = scores["labelled"].numpy()
    return {name: pd.Series(own).where(arrived) for name, own in label_columns(labels, targets).items()}


def values_by(by: Any, inputs: Any, results: pd.DataFrame, intake: Intake) -> pd.Series:
    """Return what each row is sliced by: a column of the inputs or else of the results, or given values."""
    if isinstance(by, str | int):
        return _column(by, intake.frame(inputs), results, intake)
    if isinstance(by, pd.Series) and isinstance(inputs, pd.DataFrame):
        require(
            by.index.equals(inputs.index) or set(by.index) != set(inputs.index),
            "x and by have the same rows in different orders. Align them: by.loc[x.index].",
        )
    values = by if isinstance(by, list | tuple | pd.Series | pd.Index | pd.Categorical) else as_array(by)
    require(
        np.shape(values) == (len(results),),
        f"by must name one column, or have a value for each of the {len(results):,} rows.",
    )
    return with_dates_read(pd.Series(values), intake.reader)


def _column(title: str | int, inputs: Any, results: pd.DataFrame, intake: Intake) -> pd.Series:
    if (values := column_of(inputs, title, intake.reader)) is not None:
        columns = intake.reader.columns
        return values.astype("category") if columns and fold(title) in columns.categories else values
    if title in results:
        return results[title]
    table = table_in(inputs, intake.reader)
    titles = map(str, [*(table.titles.values() if table else titles_of(inputs)), *results])
    raise UserError(
        f"The rows have no column {title!r} to slice by.{suggestion(str(title), titles)} "
        "Name one of theirs, or give a value for each row."
    )


def slices_of(rows: pd.DataFrame, has_classes: bool, by: pd.Series | None = None) -> pd.DataFrame:
    """Sum rows up by slice. A ``label`` that is a gap has not arrived, and counts in no error or coverage.

    ``by`` has a value for each row, and by default is the label's class or the predicted quantity.
    Several targets give the index a first level.
    """
    rows = rows.reset_index(drop=True)
    if "quality" in rows:
        return _of_maps(rows, by)
    if "prediction" in rows:
        return _of_one_target(rows, has_classes, by)
    each = {}
    for target in (name.removeprefix("prediction_") for name in rows if name.startswith("prediction_")):
        own = rows.rename(columns={f"{name}_{target}": name for name in _OF_A_TARGET})
        if has_classes:
            own = own.astype({"label": "Int64", "prediction": "Int64"})
        each[target] = _of_one_target(own, has_classes, by)
    return pd.concat(each, names=["target"])


def _of_maps(rows: pd.DataFrame, by: pd.Series | None) -> pd.DataFrame:
    """Set the true quality, as 1 less the ``error``, beside the expected one. By default slice by that."""
    groups = _named_groups(rows["quality"].rename("expected") if by is None else by)
    return _summed(rows, rows[["error", "quality"]].copy(), rows["error"].notna(), groups)


def _of_one_target(rows: pd.DataFrame, has_classes: bool, by: pd.Series | None) -> pd.DataFrame:
    known = rows["label"].notna()
    each = _of_classes(rows) if has_classes else _of_quantities(rows)
    each[["error", "coverage"]] = each[["error", "coverage"]].where(known, axis=0)
    if by is None and has_classes:
        return _summed(rows, each, known, _as_they_are(rows["label"]).rename("class"))
    return _summed(rows, each, known, _named_groups(rows["prediction"].astype(float) if by is None else by))


def _named_groups(by: pd.Series) -> pd.Series:
    return _groups(by.reset_index(drop=True)).rename("slice" if by.name is None else by.name)


def _summed(rows: pd.DataFrame, each: pd.DataFrame, known: pd.Series, groups: pd.Series) -> pd.DataFrame:
    each["flagged"] = rows["flagged"].astype(float).fillna(0) if "flagged" in rows else np.nan
    if "defer" in rows:
        each["deferred"] = rows["defer"].astype(float)
    counts = known.groupby(groups, observed=True).agg(rows="size", labelled="sum")
    found = counts.join(each.groupby(groups, observed=True).mean())
    found.index = found.index.astype(object)
    return found.drop(columns="labelled") if known.all() else found


def _of_classes(rows: pd.DataFrame) -> pd.DataFrame:
    # As text, which is how a file has them.
    labels, predictions = ([str(value) for value in rows[name]] for name in ("label", "prediction"))
    each = pd.DataFrame({"error": np.not_equal(labels, predictions).astype(float), "coverage": np.nan})
    if "conformal_set" in rows:
        sets = [list(map(str, json.loads(text))) for text in rows["conformal_set"]]
        each["coverage"] = [float(label in own) for label, own in zip(labels, sets, strict=True)]
        each["set_size"] = list(map(len, sets))
    return each


def _of_quantities(rows: pd.DataFrame) -> pd.DataFrame:
    labels = rows["label"].astype(float)
    each = pd.DataFrame({"error": (labels - rows["prediction"].astype(float)).abs(), "coverage": np.nan})
    if "lower" in rows:
        each["coverage"] = labels.between(rows["lower"], rows["upper"]).astype(float)
        each["width"] = rows["upper"] - rows["lower"]
    return each


def _groups(values: pd.Series) -> pd.Series:
    """Put numbers, dates and durations in fifths, unless they have no more values than that."""
    values = typed_column(values) if pd.api.types.infer_dtype(values) != "mixed-integer" else values
    if values.dtype.kind not in "iufmM" or values.nunique() <= PARTS:
        return _as_they_are(values)
    present = values.dropna()
    # Equal values stay together, so a column that is mostly 0 has that slice and the rest.
    parts = ((present.rank(method="min") - 1) * PARTS // len(present)).astype(int)
    ends = present.groupby(parts).agg(["min", "max"])
    names = _range_names(ends["min"].tolist(), ends["max"].tolist())
    return _ordered(parts.map(dict(zip(ends.index, names, strict=True))).reindex(values.index), names)


def _range_names(lows: list[Any], highs: list[Any]) -> list[str]:
    """Name ranges with as few digits as tell their ends apart."""
    for digits in range(3, 18):
        texts = {value: _text(value, digits) for value in (*lows, *highs)}
        if all(len({texts[value] for value in ends}) == len(ends) for ends in (lows, highs)):
            break
    pairs = zip(map(texts.__getitem__, lows), map(texts.__getitem__, highs), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in pairs]


def _text(value: Any, digits: int) -> str:
    if not isinstance(value, float):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _as_they_are(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _ordered(values, values.cat.categories.tolist())
    names = sorted(values.dropna().unique().tolist(), key=str)
    with suppress(ValueError, TypeError):
        names = sorted(names, key=float)
    return _ordered(values, names)


def _ordered(values: pd.Series, names: Sequence[Any]) -> pd.Series:
    """Give the slices this order, with the gaps last."""
    order = pd.Index(list(dict.fromkeys([*names, MISSING])), dtype=object)
    return pd.Series(pd.Categorical(values.astype(object).where(values.notna(), MISSING), order))
