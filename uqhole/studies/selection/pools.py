"""Reads labelled rows and a pool as the vectors that a kernel compares."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.adapters.dense import ElementLabels
from uqhole.adapters.labels import coded, given_labels, have_arrived
from uqhole.config.plugins import options_of
from uqhole.config.settings import check_names
from uqhole.core.description import CHUNK
from uqhole.core.seeds import CPU, generator
from uqhole.core.text import fold
from uqhole.data.examples import Examples, Subset
from uqhole.data.features import with_features
from uqhole.data.labels import label_key, task_of
from uqhole.data.module import DataModule
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import TargetCoding
from uqhole.data.readers.in_memory import as_array, as_rows, as_source
from uqhole.data.sources import Reader
from uqhole.data.tables.frames import are_texts
from uqhole.data.tables.table import NO_LABEL, Table
from uqhole.data.text.words import TEXT
from uqhole.errors import listed, notify, require
from uqhole.model.model import Model
from uqhole.model.sampler import COMPARED_SIDE
from uqhole.storage.cache import cache_folder
from uqhole.studies.selection.offered import in_order, rows_in_file, rows_in_memory

MOST_WEIGHTED = 200  # a wider array is taken for an encoder's features, in one unit
MOST_SHARES = 3
ROUNDING = 2e-5  # of a vector's largest number, by which a network's features differ between batches


@dataclass(frozen=True)
class Vectors:
    """Holds the labelled ``x``, their class indices or standardised numbers ``y``, and the ``pool``.

    Attributes:
        fresh: The indices in the pool that may be chosen: no copy of a labelled row, or of an earlier one.
        rows: The pool's, as the user will get them, and ``written`` as a file will.
    """

    x: Tensor
    y: Tensor
    pool: Tensor
    fresh: np.ndarray
    rows: pd.DataFrame
    written: pd.DataFrame
    inputs: str

    @property
    def classifies(self) -> bool:
        return not self.y.is_floating_point()


class _Rows(NamedTuple):
    """Holds rows' ``vectors`` [rows, width], and a table's ``raw`` inputs."""

    vectors: Tensor
    raw: Tensor | None

    def only(self, kept: np.ndarray) -> "_Rows":
        return self if kept.all() else _Rows(self.vectors[kept], None if self.raw is None else self.raw[kept])

    @property
    def keys(self) -> np.ndarray:
        key = torch.rand(self.vectors.shape[1], dtype=torch.float64, generator=generator("copies"))
        return torch.cat([(part * key).sum(1) for part in self.vectors.split(CHUNK)]).numpy()

    def are_among(self, others: "_Rows") -> np.ndarray:
        """Say whether each row is one of the others, but for rounding: to float32, or in another batch."""
        if not len(others.vectors):
            return np.zeros(len(self.vectors), bool)
        order = (theirs := others.keys).argsort()
        nearest = order[np.searchsorted((theirs[order][1:] + theirs[order][:-1]) / 2, self.keys)]
        noise = ROUNDING * float(others.vectors.abs().amax(1).median())
        pairs = zip(self.vectors.split(CHUNK), torch.from_numpy(nearest).split(CHUNK), strict=True)
        found = torch.cat([(some - others.vectors[at]).abs().amax(1) <= noise for some, at in pairs])
        if self.raw is not None and others.raw is not None:
            high, low = (extreme.reduce(self.raw.numpy()) for extreme in (np.fmax, np.fmin))
            blurs = torch.from_numpy((high > low) & (abs(high) > 1e5 * (high - low)))  # as serial numbers do
            rounded = (
                torch.cat([x.float(), (x[:, blurs] - x[:, blurs].float()).float()], 1)
                for x in (self.raw, others.raw)
            )
            found |= torch.isin(*(Examples(x, None).keys for x in rounded))
        return found.numpy()

    def fresh(self, labelled: "_Rows") -> np.ndarray:
        first = np.sort(np.unique(self.keys, return_index=True)[1])
        return first[~self.are_among(labelled)[first]]


def is_empty(labelled: Any) -> bool:
    rows = labelled[0] if isinstance(labelled, tuple) and labelled else labelled
    if hasattr(rows, "shape"):
        return not rows.shape[0]
    return rows is None or (isinstance(rows, list | tuple) and not rows)


def _coded(labels: np.ndarray, classifies: bool) -> Tensor:
    if classifies and labels.ndim > 1:
        return torch.from_numpy(labels).long()
    if classifies:
        return torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    return torch.from_numpy((labels - labels.mean(0)) / np.where(labels.std(0) > 0, labels.std(0), 1))


def _minus_ones(labels: np.ndarray) -> np.ndarray:
    """Find −1, which is scikit-learn's mark for no label."""
    return np.array([label_key(label) == "-1" for label in labels.tolist()], bool)


def _unlabelled(labels: np.ndarray, task: Any, covers_pool: bool) -> np.ndarray:
    """Find the rows whose −1 can only mean that they have no label.

    If the labelled rows cover the pool, those are all that there is to choose from.
    """
    marked = _minus_ones(labels)
    others = set(map(label_key, np.unique(labels[~marked]).tolist()))
    if not marked.any() or others == {"1"} or any(other.startswith("-") for other in others):
        return np.zeros_like(marked)
    if not covers_pool and others <= {"0", "1"}:
        notify("The label −1 is read as a class. If it marks rows with no label, make it a gap, such as NaN.")
    elif covers_pool or task_of(labels[~marked], task, "labelled") == "classification":
        notify(f"The label −1 is read as no label, in {marked.sum():,} of {len(marked):,} rows.")
        return marked
    return np.zeros_like(marked)


def _labelled_source(labelled: Any, target: Any, reader: Reader) -> tuple[str | None, Table | None]:
    """Return the source and any table of the labelled rows, or None while no label has arrived."""
    if isinstance(labelled, tuple) and len(labelled) == 2 and not is_empty(labelled):
        x, y = as_rows(labelled[0]), as_array(labelled[1])
        if not (known := have_arrived(y, None)).any():
            return None, None
        if not (known.all() or isinstance(x, pd.DataFrame)) and len(x) == len(y):
            labelled = as_array(x)[known], y[known]
    if is_empty(labelled):
        return None, None
    source = as_source(labelled, "labelled", target)
    table, names = reader.table(source, "predict"), [reader.target or "target", *reader.other_targets]
    if table and any(table.is_missing(table.find(name, "target"), NO_LABEL).all() for name in names):
        return None, None
    return source, table


def _original_rows(
    pool: Any, table: Table | None, target: str | None, count: int
) -> tuple[pd.DataFrame, ...]:
    """Return the rows as the user gets them, and as they are written: of a table, those that it kept."""
    if table and isinstance(pool, str | Path):
        return rows_in_file(table, target)
    rows = rows_in_memory(pool, count)
    return (rows.iloc[table.rows] if table and table.size < len(rows) else rows,) * 2


def read_vectors(labelled: Any, pool: Any, target: Any, options: dict[str, Any]) -> Vectors:
    """Prepare the rows as ``fit`` would under these options. The pool settles columns and scales."""
    target = target or "target"
    targets = [target] if isinstance(target, str) else list(target)
    dotted = {f"data.{name}": value for name, value in options.items()}
    check_names(dotted, "data", list(options_of(DataModule)), "DataModule")
    inputs = as_rows(pool)
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.drop(columns=[title for title in inputs if fold(title) in map(fold, targets)])
    source, options = as_source(inputs, "pool", target), {"split": "random"} | options
    data = DataModule(source, target=target, **options)
    if isinstance(labelled, str | Path) and data.reader.has_masks(str(labelled)):
        options.setdefault("image_size", COMPARED_SIDE)
        return _of_masked(DataModule(str(labelled), **options), source)
    reader = replace(data.reader, drop_unlabelled=True)
    labelled, theirs = _labelled_source(labelled, target, reader)
    if are_texts(pool):  # which stand for the labelled rows' only input, whatever that is called
        others = set(theirs.columns) - {*map(fold, [*targets, *reader.ignore])} if theirs else set()
        reader.text = [*others] if len(others) == 1 else [TEXT]
        source = as_source(inputs.set_axis(reader.text, axis=1), "pool", target)
    table = reader.table(source, "detect")
    if table and theirs:
        shared = {*theirs.columns, *map(fold, targets)}
        extra = [title for name, title in table.titles.items() if name not in shared]
        reader.ignore = [*reader.ignore, *extra]
        if extra:
            notify(f"The labelled rows lack the pool's columns {listed(extra)}, so those are not compared.")
    parts = [Subset.whole(reader.read(source, "train", "detect"))]
    if labelled:
        parts.append(Subset.whole(reader.read(labelled, "test", "learn")))
    files = parts[0].files
    if data.encoder:
        cache = cache_folder() / "features"
        parts = [with_features(part, data.encoder, reader, cache, CPU) for part in parts]
    preparation = Preparation.fit(parts[0], reader, TargetCoding(), True, data.standardise_each, data.encoder)
    scaling = preparation.scaling
    read = []
    for part in parts:
        scaling.check(raw := part.source.inputs, "labelled")
        batches = part.batches((indices, indices) for indices in torch.arange(len(part)).split(4 * CHUNK))
        vectors = torch.cat([scaling(some).flatten(1) for some in batches])
        read.append(_Rows(vectors, raw if isinstance(raw, Tensor) and raw.dim() == 2 else None))
    offered, known = read[0], read[-1]
    y = torch.zeros(0)
    labels = np.asarray(parts[1].labels) if labelled else np.zeros(0)
    if not labelled:
        known = _Rows(offered.vectors[:0], None)
    elif labels.ndim == 1 and _minus_ones(labels).any():
        kept = ~_unlabelled(labels, data.task, bool(offered.are_among(known).all()))
        known, labels = known.only(kept), labels[kept]
    if len(labels):
        y = _coded(labels, task_of(labels, data.task, "labelled") == "classification")
    if files is None:
        rows, written = _original_rows(pool, table, reader.target, len(parts[0]))
    else:
        rows = written = pd.DataFrame({"file": files})
    are_columns = table or (len(scaling.mean) <= MOST_WEIGHTED and scaling.kind == "numbers")
    kind = "directions" if data.encoder else "columns" if are_columns and not scaling.text else "vectors"
    return Vectors(known.vectors, y, offered.vectors, offered.fresh(known), rows, written, kind)


def _shares(masks: Iterable[Tensor], classes: int) -> Tensor:
    """Sum each mask up by its commonest classes' shares, or its mean quantity, and standardise those."""
    if not classes:
        return _coded(np.array([[float(mask.nanmean().nan_to_num())] for mask in masks]), False)
    counts = torch.stack([mask[mask >= 0].long().bincount(minlength=classes) for mask in masks]).double()
    shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
    return _coded(
        shares[:, shares.var(0, correction=0).argsort(descending=True)[:MOST_SHARES]].numpy(), False
    )


def _of_masked(data: DataModule, pool: Any) -> Vectors:
    """Compare small copies of the images, with a folder that has masks as the labelled ones."""
    labelled, offered = data.sources.training, data.sources.read(pool, "detect")
    legend = data.reader.legend
    assert legend and labelled.labels is not None
    known, pooled = (
        _Rows(torch.cat([some.flatten(1) / 255 for some in part.inputs.split(CHUNK)]).float(), None)
        for part in (labelled, offered)
    )
    y = _shares(map(legend.read, labelled.labels.tolist()), len(legend.classes))
    rows = pd.DataFrame({"file": offered.files}, range(len(offered)))
    return Vectors(known.vectors, y, pooled.vectors, pooled.fresh(known), rows, rows, "vectors")


def _masks_as_seen(model: Model, labelled: Any) -> tuple[_Rows, Tensor]:
    inputs, y = labelled if isinstance(labelled, tuple) else (labelled, None)
    examples, chunks = model.adapter.read(inputs)
    labels, vectors = ElementLabels(y, examples, model.adapter.element_labels), []

    def masks() -> Iterator[Tensor]:
        for chunk in chunks:
            vectors.append(model.sampler.vectors(chunk.x).float())
            yield from labels.take(chunk) or ()

    shares = _shares(masks(), len(model.classes or ()))
    return _Rows(torch.cat(vectors), None), shares


def _as_seen(model: Model, chunks: Iterable[Chunk]) -> tuple[_Rows, list[Tensor]]:
    """Return the rows as the model's kernel sees them, with any labels that a loader gave."""
    vectors, raw, labels = [], [], []
    for chunk in chunks:
        vectors.append(model.sampler.vectors(chunk.x).float())
        if model.preparation and chunk.raw.dim() == 2 and not model.preparation.scaling.tree:
            raw.append(chunk.raw)
        if chunk.labels is not None and not model.adapter.elements:
            labels.append(chunk.labels)
    return _Rows(torch.cat(vectors), torch.cat(raw) if raw else None), labels


def model_vectors(model: Model, labelled: Any, pool: Any, target: Any) -> Vectors:
    """Prepare the rows as a model's kernel sees them: for a mended network, as its features."""
    require(isinstance(model, Model), "`model` must be one that uqhole.mend or uqhole.load returned.")
    pool, index = in_order(pool)
    inputs, reader = model.adapter.as_frame(pool), model.intake.reader
    examples, chunks = model.adapter.read(inputs)
    offered, table = _as_seen(model, chunks)[0], None
    if isinstance(inputs, pd.DataFrame | str | Path):
        source, count = as_source(inputs, "pool"), len(offered.vectors)
        if (table := reader.table(source, "detect")) and table.size < count:  # less blank rows and totals
            offered = offered.only(np.isin(reader.table(source, "predict").rows, table.rows))  # type: ignore[union-attr]
    original = inputs if isinstance(pool, Mapping) else pool
    rows, written = _original_rows(original, table, reader.target, len(offered.vectors))
    if examples.files is not None:
        rows = written = pd.DataFrame({"file": examples.files})
    if index:
        rows = written = rows.set_axis(index)
    known, y, about = _Rows(offered.vectors[:0], None), torch.zeros(0), model.sampler.description
    if about.elements and not is_empty(labelled):
        known, y = _masks_as_seen(model, labelled)
    elif not is_empty(labelled):
        inputs, given = labelled if isinstance(labelled, tuple) else (labelled, target)
        examples, chunks = model.adapter.read(inputs := model.adapter.as_frame(inputs))
        known, batches = _as_seen(model, chunks)
        if given is not None and not isinstance(labelled, str | Path):
            labels = given_labels(inputs, given, about.targets)
        else:
            require(
                batches or examples.labels is not None, "The labelled rows have no labels. Name the target."
            )
            labels = as_array(torch.cat(batches) if batches else examples.labels)
        require(
            labels.shape[:1] == (len(known.vectors),),
            f"There are {labels.size:,} labels for {len(known.vectors):,} rows.",
        )
        kept = have_arrived(labels, model.classes)
        if model.classes and not _minus_ones(np.array(model.classes)).any():
            kept &= ~_minus_ones(labels)
        known = known.only(kept)
        if kept.any():
            y = coded(labels[kept], model.classes, about.targets)
            y = _coded(y.numpy(), about.task == "classification")
    kind = "columns" if model.preparation and not about.elements else "vectors"
    return Vectors(known.vectors, y, offered.vectors, offered.fresh(known), rows, written, kind)
