"""What a data set is, and the options that follow from that. Each assumption is put in words."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uqhole.checking.columns import gaps, mixed_columns, useless_columns
from uqhole.config.settings import Settings, merge
from uqhole.data.labels import FEW_CLASSES
from uqhole.data.module import DataModule
from uqhole.data.readers import limits
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.data.readers.identifiers import left_out_in_words
from uqhole.data.sources import short_name
from uqhole.errors import listed
from uqhole.experiment.launch import resolve
from uqhole.experiment.run import build_data

VALIDATION_SHARE, MOST_VALIDATED, MOST_TESTED = 0.2, 2000, 10_000
RARE = 1 / 5  # of the commonest class
FEWEST_TO_WEIGHT = 10


@dataclass(frozen=True)
class Understanding:
    """``settings`` are the data's options. ``shares`` has each class's share, and is empty in regression.

    ``inputs`` counts the numbers that a network sees, and ``columns`` those before one-hot coding.
    ``fixed`` are the options that give a method with no epochs one fixed training set, if any do.
    """

    name: str
    settings: Settings
    assumptions: list[str]
    examples: int
    train_size: int
    val_size: int
    inputs: int
    columns: int
    has_numbers: bool
    is_table: bool
    shares: list[float]
    weighted: bool
    fixed: Settings | None = field(default_factory=dict)
    digest: str = ""

    @property
    def outputs(self) -> int:
        return len(self.shares) or 1

    @property
    def measure(self) -> str:
        return "balanced_accuracy" if self.weighted else "accuracy" if self.shares else "r2"


def _data(*layers: Settings) -> DataModule:
    return build_data(resolve([merge(*layers)]))


def _is_quantity(labels: np.ndarray) -> bool:
    """Of a table's many whole numbers. Numbered classes start at 0 or 1, skip none, and none is very rare."""
    values, counts = np.unique(labels, return_counts=True)
    numbered = values[0] in (0, 1) and values[-1] - values[0] < len(values) <= len(labels) / 5
    return len(values) > FEW_CLASSES and not (numbered and 10 * counts.min() >= counts.max())


def _about_table(given: Settings) -> tuple[Settings, list[str]]:
    data = _data(given)
    reader, table = data.reader, data.reader.table(data.dataset)
    if not table:
        return {}, []
    roles = [
        reader.target or "target",
        reader.group or "",
        *reader.ignore,
        *reader.categorical,
        *reader.numeric,
    ]
    useless = useless_columns(table, roles)
    found: Settings = {"data.ignore": [*reader.ignore, *useless]}
    found["data.drop_unlabelled"] = given.get("data.drop_unlabelled", True)
    said = [left_out_in_words(*found) for found in (table.left_out | useless).items() if found[1]]
    if mixed := mixed_columns(table, [*roles, *useless]):
        found["data.categorical"] = [*reader.categorical, *mixed]
        said.append(
            f"The columns {listed(mixed)} have words among their numbers, so they are read as categories."
        )
    reader = _data(given, found).reader
    labels: Any = reader.read(data.dataset, "train", "learn").labels
    assert reader.columns
    said += gaps(table, reader.columns.numeric, reader.columns.categories)
    if labels.dtype.kind == "i" and not data.task and (distinct := len(np.unique(labels))) > 2:
        found["data.task"] = "regression" if _is_quantity(labels) else "classification"
        kind, other = ("a quantity", "classification") if _is_quantity(labels) else ("classes", "regression")
        said.append(
            f"The target's {distinct:,} different whole numbers are read as {kind}. "
            f"Otherwise set data.task to {other}."
        )
    return found, said


def _fixed_training_set(data: DataModule) -> Settings | None:
    source = data.training.train.source
    if source.weights is not None or (
        source.is_random and len(source) * source.row_bytes > limits.HELD_BYTES
    ):
        return None
    return ({"data.augment": None} if data.augment else {}) | (
        {"data.stream": False} if source.is_random else {}
    )


def understand(given: Settings, name: str | None = None) -> Understanding:
    """From the user's ``data.*`` options and seed, all of which are kept."""
    found, said = _about_table(given)
    ours: Settings = {"data.val_size": VALIDATION_SHARE, "data.test_size": MOST_TESTED}
    data = _data(ours, given, found)
    if len(data.training.val) > MOST_VALIDATED:
        ours["data.val_size"] = MOST_VALIDATED
    if data.scaling.kind == "images":
        ours["data.standardise_each"] = "images"
    # So that no seed validates or trains on a row that the final model is tested on.
    settings = merge(ours | {"data.test_seed": data.seed}, given, found)
    data = _data(settings)
    train, val, scaling = data.training.train, data.training.val, data.scaling
    if scaling.each and "data.standardise_each" not in given:
        said.append("Each image is standardised on its own, so that low contrast does not look familiar.")

    labels = np.concatenate([np.asarray(train.labels), np.asarray(val.labels)])
    names, counts = np.unique(labels, return_counts=True) if data.classes else (np.array([]),) * 2
    rare = bool(data.classes) and counts.min() < RARE * counts.max()
    weighted = bool(rare and counts.min() >= FEWEST_TO_WEIGHT)
    if rare:
        rarest = (
            f"The class {listed([names[counts.argmin()]])} has {counts.min() / counts.sum():.1%} of the data"
        )
        said.append(
            f"{rarest}, so classes count equally in the predictions, and are judged by balanced accuracy: "
            "the mean of each class's. The probabilities are still those of your data."
            if weighted
            else f"{rarest}, too few examples to weight or to learn. Add some, or merge it with another."
        )
    fixed = _fixed_training_set(data)
    if fixed is None:
        said.append(
            "Langevin and the forest are left out: they cannot take data.source's sampler or its random "
            "transforms."
        )
    elif fixed:
        said.append(
            "Langevin and the forest have no epochs, so they train on one fixed draw, with no augmentation."
        )
    return Understanding(
        name or (type(data.source).__name__ if data.source is not None else short_name(data.dataset)),
        settings,
        said,
        len(labels) if data.dataset in BUILT_IN or data.test else len(train.source),
        len(train),
        len(val),
        math.prod(scaling.shape),
        math.prod(scaling.raw_shape),
        bool(scaling.mean),
        len(scaling.shape) == 1,
        (counts / max(counts.sum(), 1)).tolist(),
        weighted,
        fixed,
        data.digest,
    )
