"""From a fitted estimator and its training rows to the adapter that a mend reads them through."""

import warnings
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from uqhole.adapters.base import FEWEST_ROWS, blaming
from uqhole.adapters.dropped import dropped_columns
from uqhole.adapters.estimator import WITNESSES, EstimatorAdapter
from uqhole.adapters.frames import Frames
from uqhole.adapters.labels import columns_named, given_labels, titles_of
from uqhole.adapters.libraries import LibraryAdapter, adapter_for
from uqhole.adapters.schema import Schema, collected, container_of, entry_of, taken
from uqhole.core.description import Task
from uqhole.core.text import fold
from uqhole.data.examples import Subset
from uqhole.data.lazy import Streaming
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import TargetCoding
from uqhole.data.readers.in_memory import as_array, as_rows, as_source
from uqhole.data.readers.limits import CATEGORIES
from uqhole.data.sources import Reader, default_root
from uqhole.data.tables.columns import FEWEST_NAMED
from uqhole.data.tables.frames import as_frame, is_frame
from uqhole.data.tables.style import Style
from uqhole.data.tables.table import Table
from uqhole.data.tables.usable import is_prose, unusable_columns
from uqhole.errors import UserError, UserNotice, require


def adapt_estimator(
    model: Any, x: Any, y: Any, features: Any, task: Task | None, keep_rows: bool
) -> tuple[EstimatorAdapter, Any]:
    """Return an estimator's adapter, and the training rows as the estimator takes them."""
    require(
        features is None or callable(features), "For an estimator, `features` is a function of the inputs."
    )
    require(
        not isinstance(x, str | Path),
        "An estimator takes a frame or an array. Read the file as you did to fit it.",
    )
    _require_fitted(model)
    x = collected(x)
    library = adapter_for(model, task or _task_shown(model, x, y))
    require(not library.classes or len(library.classes) > 1, f"The {library.name} knows one class only.")
    names = columns_named(x, y) or [str(name) for name in getattr(y, "columns", ())]
    x = _own_rows(library, x, columns_named(x, y), bool(features))
    with blaming("function `features`"):
        seen = as_rows(features(deepcopy(x)) if features else x)
    seen = seen.reset_index(drop=True) if isinstance(seen, pd.DataFrame) else as_array(seen)
    require(
        seen.ndim > 1,
        "x must have a row for each example and a column for each input. For other inputs, give `features`.",
    )
    require(len(seen) >= FEWEST_ROWS, f"A mend needs at least {FEWEST_ROWS} rows, and x has {len(seen)}.")
    count = library.count_targets(taken(x, slice(2)))
    several = None if count == 1 else names if len(names) == count else [str(place) for place in range(count)]

    schema = Schema(container_of(x), {})
    dropped: list[Any] = []
    if not features:
        schema, seen, dropped = _described(model, x, seen)
    if not (library.classes or library.has_labels):  # a quantity may have a trend that the model ignores
        dropped = [title for title in dropped if seen[title].dtype.kind != "M"]
    label = y if isinstance(y, str) else str(getattr(y, "name", None) or "target")
    titles = several if several and several == names else [label]
    targets = TargetCoding(library.classes, several=several)
    preparation, frames = _prepared(seen, titles, dropped, schema, targets)
    adapter = EstimatorAdapter(library, preparation, schema, frames, features)
    adapter.watch(taken(x, slice(WITNESSES)))
    if not keep_rows:
        adapter.withhold_records(x)
    return adapter, x


def _require_fitted(model: Any) -> None:
    name = type(model).__name__
    require(
        hasattr(model, "predict") and not isinstance(model, type),
        f"mend takes a fitted estimator or a torch module, and this is a {name}.",
    )
    is_fitted = model.is_fitted() if hasattr(model, "is_fitted") else True
    try:
        if hasattr(model, "__sklearn_tags__") and not hasattr(model, "is_fitted"):
            check_is_fitted(model)
    except NotFittedError:
        is_fitted = False
    require(is_fitted, f"The {name} is not fitted. Fit it first: mend never trains a model.")


def _task_shown(model: Any, x: Any, y: Any) -> Task | None:
    """Tell from the labels what a LightGBM Booster is for, if it records no objective."""
    if y is None or not hasattr(model, "dump_model") or hasattr(model, "save_config"):
        return None
    is_binary = np.isin(given_labels(x, y), (0, 1)).all()
    return "classification" if is_binary and "objective" not in model.dump_model(1) else "regression"


def _own_rows(library: LibraryAdapter, x: Any, labels: list[str], has_features: bool) -> Any:
    """Select the estimator's columns, in its order. Records become a frame, unless it takes records."""
    if container_of(x) == "records":
        try:
            library.predict(x[:2])
        except UserError:
            x = as_frame(x)
    if sparse.issparse(x):
        return x.tocsr()
    if has_features:
        return x
    if not is_frame(x):
        return as_array(x) if container_of(x) == "array" else x
    x = as_frame(x) if container_of(x) == "pandas" else x
    titles = library.columns(titles_of(x)) or [title for title in titles_of(x) if title not in labels]
    return x[titles] if isinstance(x, pd.DataFrame) else narwhals.from_native(x).select(titles).to_native()


def _described(model: Any, x: Any, seen: Any) -> tuple[Schema, Any, list[Any]]:
    """Return the rows' schema, the rows as the kernel reads them, and the columns that the model drops."""
    container, is_array = container_of(x), isinstance(seen, np.ndarray)
    dtype = "object" if not is_array or seen.dtype.kind in "OU" else str(seen.dtype)
    if container == "sparse" or seen.ndim > 2:
        return Schema(container, {}, dtype), seen, []
    frame = pd.DataFrame(seen).infer_objects() if is_array else seen
    types = narwhals.from_native(x).schema if is_frame(x) and container != "pandas" else {}
    days = tuple(title for title, kind in types.items() if kind == narwhals.Date)
    schema = Schema(container, {title: entry_of(column) for title, column in frame.items()}, dtype, days)
    dropped = dropped_columns(model, frame[:: len(frame) // 100 + 1], schema.contained)
    if is_array and dtype != "object" and not dropped:
        return Schema(container, {}, dtype), seen, []
    return schema, frame, dropped


def _prepared(
    seen: Any, labels: list[str], dropped: list[Any], schema: Schema, targets: TargetCoding
) -> tuple[Preparation, Frames]:
    """Fit the kernel's preparation to the columns that the model uses. A file may hold the ``labels``."""
    target = labels[0]
    while is_frame(seen) and fold(target) in map(fold, seen.columns):
        target += "_"
    style = Style(case_sensitive=True)  # as it is to the estimator
    reader = Reader(default_root(), target, style=style, sequences=False, streaming=Streaming(stream=False))
    reader.takes_slips = True
    source = as_source(seen.drop(columns=dropped) if dropped else seen, "x")
    with warnings.catch_warnings(action="ignore", category=UserNotice):  # which name options of `fit`
        if table := reader.table(source, "predict"):
            _watch_every_column(reader, table, schema.container in ("series", "texts"))
        examples = Subset.whole(reader.read(source, "train", "predict"))
    if columns := reader.columns:
        unused = [*columns.unused, *map(fold, [*labels, *dropped])]
        reader.columns = replace(columns, unused=unused, targets=labels if len(labels) > 1 else [])
    preparation = Preparation.fit(examples, reader, targets)
    raw = examples.inputs.flatten(1)[:, : -preparation.scaling.text or None].numpy()
    frames = Frames.fit(raw, columns.frame_layout() if columns else None)
    # The level that rare categories share is none that the estimator knows.
    for place, code in enumerate(columns.rare_codes, len(columns.numeric)) if columns else ():
        frames.seen[place] = [own for own in frames.seen[place] if own != code] or [code]
        if frames.typical[place] == code:
            frames.typical[place] = float(frames.seen[place][0])
    return preparation, frames


def _watch_every_column(reader: Reader, table: Table, is_text: bool) -> None:
    """Give a role to each column that ``fit`` would leave out as an identifier, since the model uses it."""
    reader.text = [name for name in table.columns if is_text or is_prose(table, name)]
    for name in map(fold, unusable_columns(table, reader.text, takes_slips=True)):
        if name in table.opaque or table.is_missing(name).all():
            continue
        counts = table.present(name).value_counts()
        if counts[counts >= FEWEST_NAMED].sum() > 0.95 * counts.sum() and len(counts) <= CATEGORIES:
            reader.categorical.append(name)
        else:
            (reader.text if table.is_text(name) else reader.numeric).append(name)
