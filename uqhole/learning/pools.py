"""Labelled rows and a pool, as the vectors that a kernel compares."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.batch import CHUNK
from uqhole.config.plugins import options_of
from uqhole.config.settings import check_names
from uqhole.data.examples import Subset
from uqhole.data.features import with_features
from uqhole.data.labels import task_of
from uqhole.data.module import DataModule
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import TargetCoding
from uqhole.data.readers.frames import as_frame, is_frame
from uqhole.data.readers.in_memory import as_array, as_source, is_data
from uqhole.errors import require
from uqhole.seeds import CPU, generator
from uqhole.serving.labels import Labels
from uqhole.serving.model import Model
from uqhole.storage.cache import cache_folder
from uqhole.text import fold

MOST_WEIGHTED = 200  # a wider array is taken for an encoder's features, in one unit


@dataclass(frozen=True)
class Vectors:
    """``y`` has class places, or standardised quantities.

    ``rows`` are the pool's, as the user will get them.
    """

    x: Tensor
    y: Tensor
    pool: Tensor
    rows: pd.DataFrame
    inputs: str

    @property
    def classifies(self) -> bool:
        return not self.y.is_floating_point()

    def without_copies(self) -> np.ndarray:
        """The pool's places, but for copies of a labelled row or of an earlier one."""
        key = torch.rand(self.pool.shape[1], dtype=torch.float64, generator=generator("copies"))
        known, own = (
            torch.cat([(part * key).sum(1) for part in x.split(CHUNK)]).numpy() for x in (self.x, self.pool)
        )
        first = np.sort(np.unique(own, return_index=True)[1])
        return first[~np.isin(own[first], known)]


def is_empty(labelled: Any) -> bool:
    rows = labelled[0] if isinstance(labelled, tuple) and labelled else labelled
    return rows is None or (not isinstance(rows, str | Path) and hasattr(rows, "__len__") and not len(rows))


def _coded(labels: np.ndarray, classifies: bool) -> Tensor:
    if classifies and labels.ndim > 1:
        return torch.from_numpy(labels).long()
    if classifies:
        return torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    return torch.from_numpy((labels - labels.mean(0)) / np.where(labels.std(0) > 0, labels.std(0), 1))


def _rows_of(pool: Any, count: int) -> pd.DataFrame:
    if is_frame(pool) or (isinstance(pool, list) and is_data(pool)):
        return as_frame(pool)
    is_matrix = isinstance(pool, np.ndarray | Tensor) and pool.ndim == 2
    return pd.DataFrame(as_array(pool), copy=False) if is_matrix else pd.DataFrame(index=range(count))


def read_vectors(labelled: Any, pool: Any, target: Any, options: dict[str, Any]) -> Vectors:
    """As ``fit`` would prepare them under these data options. The pool settles the columns and the scales."""
    target = target or "target"
    targets = [target] if isinstance(target, str) else list(target)
    check_names(
        {f"data.{name}": value for name, value in options.items()},
        "data",
        list(options_of(DataModule)),
        "DataModule",
    )
    if is_frame(pool):
        rows = as_frame(pool)
        pool = rows.drop(columns=[title for title in rows if fold(title) in map(fold, targets)])
    data = DataModule(
        source := as_source(pool, "pool", target),
        target=target,
        **{"split": "random"} | options,  # type: ignore[arg-type]
    )
    reader = replace(data.reader, drop_unlabelled=True)
    table = reader.table(source, "predict")
    parts = [Subset.whole(reader.read(source, "train", "predict"))]
    if not is_empty(labelled):
        parts.append(Subset.whole(reader.read(as_source(labelled, "labelled", target), "test", "learn")))
    files = parts[0].files
    if data.encoder:
        parts = [
            with_features(part, data.encoder, reader, cache_folder() / "features", CPU) for part in parts
        ]
    scaling = Preparation.fit(
        parts[0], reader, TargetCoding(), True, data.standardise_each, data.encoder
    ).scaling
    vectors = []
    for part in parts:
        scaling.check(part.source.inputs, "labelled")
        raw = part.batches((places, places) for places in torch.arange(len(part)).split(4 * CHUNK))
        vectors.append(torch.cat([scaling(some).flatten(1) for some in raw]))
    if table and isinstance(pool, str | Path):
        # Numbers as numbers, so that a CSV file does not take a minus sign for the start of a formula.
        known = reader.columns
        assert known
        numbers = [
            name for name in known.numeric if name not in (*known.dates, *known.durations, *known.text_names)
        ]
        cells = {name: column.to_numpy() for name, column in table.columns.items()}
        cells |= {name: table.numbers(name, known.marks.get(name, ".")) for name in numbers}
        cells |= {name: cells[name].astype(int) for name in numbers if known.types.get(name) == "int64"}
        rows = pd.DataFrame({table.titles[name]: column for name, column in cells.items()}, table.rows)
    elif not is_frame(pool):
        rows = _rows_of(pool, len(parts[0])) if files is None else pd.DataFrame({"file": files})
    kind = (
        "directions"
        if data.encoder
        else "columns"
        if table or (len(scaling.mean) <= MOST_WEIGHTED and scaling.kind == "numbers")
        else "vectors"
    )
    kind = "vectors" if scaling.text else kind
    if len(parts) == 1:
        return Vectors(vectors[0][:0], torch.zeros(0), vectors[0], rows, kind)
    labels = np.asarray(parts[1].labels)
    return Vectors(
        vectors[1],
        _coded(labels, task_of(labels, data.task, "labelled") == "classification"),
        vectors[0],
        rows,
        kind,
    )


def model_vectors(model: Model, labelled: Any, pool: Any, target: Any) -> Vectors:
    """What the model's own kernel sees: for a mended network, its features."""
    require(isinstance(model, Model), "`model` must be one that uqhole.mend or uqhole.load returned.")
    own = torch.cat([model._vectors(chunk).float() for chunk in model._read(pool)[1]])
    x, y = (
        [own[:0]],
        [torch.zeros(0, dtype=torch.long if model.classes else torch.float64)][: is_empty(labelled)],
    )
    if not is_empty(labelled):
        inputs, given = labelled if isinstance(labelled, tuple) else (labelled, target)
        examples, chunks = model._read(inputs := model._as_frame(inputs))
        labels = Labels(
            inputs,
            given if not isinstance(inputs, str | Path) else None,
            examples,
            model.classes,
            model.method.description.targets,
        )
        for chunk in chunks:
            x.append(model._vectors(chunk).float())
            y.append(labels.take(chunk))
    labels_ = torch.cat(y)
    coded = (
        _coded(labels_.numpy(), model.method.description.task == "classification")
        if len(labels_)
        else labels_
    )
    return Vectors(
        torch.cat(x), coded, own, _rows_of(pool, len(own)), "columns" if model._preparation else "vectors"
    )
