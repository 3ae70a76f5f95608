"""Describes a data set for a check, chooses its data options, and puts each assumption in words."""

import math
from typing import Any

import numpy as np
import pandas as pd

from uqhole.config.settings import Settings, merge
from uqhole.data.labels import FEW_CLASSES
from uqhole.data.module import DataModule
from uqhole.data.readers import limits
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.data.sources import short_name
from uqhole.data.tables.usable import left_out_in_words
from uqhole.errors import listed, require
from uqhole.runs.configured import resolve
from uqhole.runs.run import build_data
from uqhole.studies.check.leaks import leaking_columns
from uqhole.studies.check.unfamiliar import nearest_neighbour_aurocs, real_hold_outs

VALIDATION_SHARE, MOST_VALIDATED, MOST_TESTED = 0.2, 2000, 10_000
CALIBRATION_SHARE, FEWEST_CALIBRATING = 0.15, 40
NOISE, UNFAMILIAR = 2.0, 0.65  # the latter is the nearest neighbour's AUROC
RARE = 1 / 5  # of the commonest class
FEWEST_TO_WEIGHT = 10
MASK_SIDE = 64


class DataSummary:
    """Reads the data that the user's ``given`` options name, and keeps all that a check must know of it.

    Attributes:
        settings: The data options of every run, which include the given ones.
        final: Those that train on ``final_size`` rows, and calibrate on the rows that other runs reserve.
        refit: Under a split by time, those that move the final fit forward to end at the latest row.
        fixed: Those that give a method with no epochs one fixed training set; None if none can.
        hold_outs: Those of each run that holds real rows out. ``synthetic`` make unfamiliar rows up.
        inputs: The count of the numbers that a network sees.
        shares: Each class's share of the rows. It is empty in regression, and even for masks.
        positive: The rarer of two classes, whose recall is reported. It is None in any other task.
        independent: The number of independent rows that rows in groups are worth, or else 0.
        left_out: The unused columns that could have mattered.
    """

    def __init__(self, given: Settings, name: str | None = None) -> None:
        found, self.assumptions, self.left_out = _about_source(given)
        self.settings, self.final, whole = _split_options(given, found)
        data = _data(self.settings)
        self.name = name or (short_name(data.dataset) if data.source is None else type(data.source).__name__)
        self.digest, self.has_masks = data.digest, bool(data.preparation.legend)
        self._describe_split(data, whole, given)
        self._describe_inputs(data, given)
        self._describe_labels(data)

        self.fixed = None if self.has_masks else _fixed_training_set(data)
        if self.fixed is None and not self.has_masks:
            self.assumptions.append(
                "The methods with no epochs are left out: they cannot take data.source's sampler, "
                "inputs or random transforms."
            )
        elif self.fixed:
            self.assumptions.append(
                "The methods with no epochs train on one fixed draw, with no augmentation."
            )
        has_own = given.get("data.ood_region") or given.get("data.ood_rows")
        self.hold_outs = [] if has_own or self.has_masks else real_hold_outs(data)
        self.synthetic = _synthetic_sets(self.settings, data)
        self.refit = _refit_options(whole, self.final)

    def _describe_split(self, data: DataModule, whole: DataModule, given: Settings) -> None:
        self.train_size, self.val_size = len(data.training.train), len(data.training.val)
        self.final_size, self.examples = len(whole.training.train), len(data.training.train.source)
        if data.dataset in BUILT_IN or data.test:
            self.examples = self.final_size + len(whole.training.val)
        columns, dependence = data.preparation.columns, data.splits.dependence
        titles = {
            role: getattr(columns, role, None) or given.get(f"data.{role}") for role in ("group", "time")
        }
        self.split, self.split_by = data.splits.rule, {role: title for role, title in titles.items() if title}
        self.evidence = [dependence.in_words(columns.group if columns else None)] if dependence else []

    def _describe_inputs(self, data: DataModule, given: Settings) -> None:
        scaling = data.scaling
        self.inputs, self.is_table = math.prod(scaling.shape), len(scaling.shape) == 1 and not scaling.tree
        self.text, self.text_scale = scaling.text, scaling.text_scale
        self.leaks = leaking_columns(data)
        if scaling.each and "data.standardise_each" not in given:
            self.assumptions.append(
                "Each image is standardised on its own, so that low contrast does not look familiar."
            )

    def _describe_labels(self, data: DataModule) -> None:
        train, val = data.training.train, data.training.val
        self.weighted, self.independent, self.positive = False, 0, None
        if self.has_masks:
            count = len(data.targets.classes or ())
            self.targets: int = 1
            self.shares: list[float] = [1 / count] * count if count else []
            return
        labels = np.concatenate([np.asarray(train.labels), np.asarray(val.labels)])
        names, counts = np.unique(labels, return_counts=True) if data.classes else (np.array([]),) * 2
        if (
            labels.ndim > 1 and data.description.task == "classification"
        ):  # as one label with their mean share
            commonest = np.maximum(labels.mean(0), 1 - labels.mean(0)).mean()
            counts = np.array([commonest, 1 - commonest]) * len(labels)
        self.targets, self.shares = labels[0].size, (counts / max(counts.sum(), 1)).tolist()
        if labels.ndim == 1 and len(names) == len(data.classes or ()) == 2:
            self.positive = names.tolist()[0 if counts[0] < counts[1] else 1]
        if train.groups is not None:
            groups = np.concatenate([train.groups, np.asarray(val.groups)])
            self.independent = _independent_rows(groups, labels.reshape(len(labels), -1)[:, 0])
        if data.classes and counts.min() < RARE * counts.max():
            self.weighted = bool(counts.min() >= FEWEST_TO_WEIGHT)
            rarest = f"The class {listed([names[counts.argmin()]])} has {min(self.shares):.1%} of the data"
            self.assumptions.append(
                f"{rarest}, so classes count equally in the predictions, and are judged by balanced "
                "accuracy: the mean of each class's. The probabilities are still those of your data."
                if self.weighted
                else f"{rarest}, too few examples to weight or to learn. Add some, or merge it with another."
            )

    @property
    def outputs(self) -> int:
        return len(self.shares) or 1

    @property
    def suits_trees(self) -> bool:
        """Say whether to try boosting. Hashed text has too many columns, which each say too little."""
        return self.is_table and not self.text

    @property
    def linear_model(self) -> str:
        return "logistic regression" if self.shares else "ridge regression"

    @property
    def yardstick(self) -> str:
        return f"plain {self.linear_model}" if self.text else "default boosting"

    @property
    def measure(self) -> str:
        if self.has_masks and self.shares:
            return "dice"
        return "balanced_accuracy" if self.weighted else "accuracy" if self.shares else "r2"


def _data(*layers: Settings) -> DataModule:
    return build_data(resolve([merge(*layers)]))


def _is_quantity(labels: np.ndarray) -> bool:
    """Tell a quantity from numbered classes, which start at 0 or 1, skip none, and are not very rare."""
    values, counts = np.unique(labels, return_counts=True)
    numbered = values[0] in (0, 1) and values[-1] - values[0] < len(values) <= len(labels) / 5
    return len(values) > FEW_CLASSES and not (numbered and 10 * counts.min() >= counts.max())


def _about_source(given: Settings) -> tuple[Settings, list[str], list[str]]:
    """Return a source's options, the assumptions in words, and the columns left out that could matter."""
    data = _data(given)
    if not (table := data.reader.table(data.dataset)):
        if given.get("data.image_size") or not data.reader.has_masks(data.dataset):
            return {}, [], []
        shrunk = f"To keep to time, the images are {MASK_SIDE} pixels across, unless you set data.image_size."
        return {"data.image_size": MASK_SIDE}, [shrunk], []
    found: Settings = {"data.drop_unlabelled": given.get("data.drop_unlabelled", True)}
    reader = _data(given, found).reader
    labels: Any = reader.read(data.dataset, "train", "learn").labels
    columns = reader.columns
    assert columns
    said = [left_out_in_words(*each) for each in columns.left_out.items()]
    numbers = [name for name in columns.numeric if name not in columns.text_names]
    for treatment, names in (
        ("filled with the training median", numbers),
        ("a category of their own", columns.categories),
    ):
        if gappy := [table.titles[name] for name in names if table.is_missing(name).any()]:
            said.append(f"Gaps in {listed(gappy)} are {treatment}.")
    distinct = len(np.unique(labels)) if labels.ndim == 1 and labels.dtype.kind == "i" else 0
    if distinct > 2 and not data.task:
        found["data.task"] = "regression" if _is_quantity(labels) else "classification"
        kind, other = ("a quantity", "classification") if _is_quantity(labels) else ("classes", "regression")
        said.append(
            f"The target's {distinct:,} different whole numbers are read as {kind}. "
            f"Otherwise set data.task to {other}."
        )
    left_out = [title for title, why in columns.left_out.items() if "free text" in why or "lists" in why]
    return found, said, left_out


def _fixed_training_set(data: DataModule) -> Settings | None:
    source = data.training.train.source
    cannot_be_held = source.is_random and len(source) * source.row_bytes > limits.HELD_BYTES
    if source.tree or source.weights is not None or cannot_be_held:
        return None
    options: Settings = {"data.augment": None} if data.augment else {}
    return options | ({"data.stream": False} if source.is_random else {})


def _independent_rows(groups: np.ndarray, labels: np.ndarray) -> int:
    """Divide the rows by Kish's design effect, since those of one group may share their label."""
    values = pd.Series(
        labels if labels.dtype.kind == "f" else labels == pd.Series(labels).mode()[0], dtype=float
    )
    means = values.groupby(groups).transform("mean")
    count = len(np.unique(groups))
    within = float(((values - means) ** 2).sum()) / max(len(values) - count, 1) / (float(values.var()) or 1)
    return round(len(values) / (1 + (len(values) / count - 1) * max(1 - within, 0)))


def _synthetic_sets(settings: Settings, data: DataModule) -> Settings:
    """Choose made-up sets that are unfamiliar. Shuffled columns are not, if they are independent."""
    if (scaling := data.scaling).tree:
        return {}
    made = {
        "data.ood_noise": [NOISE] if len(scaling.mean) > len(scaling.cycles) else None,
        "data.ood_shuffle": math.prod(scaling.raw_shape) > 1,
    }
    found = nearest_neighbour_aurocs(_data(settings, made, {"data.test_on_validation": True}))
    made["data.ood_shuffle"] = found.get("shuffled_columns", 0) > UNFAMILIAR or (
        not made["data.ood_noise"] and made["data.ood_shuffle"]
    )
    return {option: settings.get(option, value) for option, value in made.items()}


def _refit_options(tested: DataModule, final: Settings) -> Settings | None:
    if tested.splits.rule != "time" or tested.sources.has_test or tested.splits.withholds:
        return None
    no_ood = dict.fromkeys(("data.ood", "data.ood_noise", "data.ood_rotation", "data.ood_corruptions")) | {
        "data.ood_shuffle": False
    }
    return final | no_ood | {"data.test_size": 0, "data.val_size": len(tested.training.val)}


def _split_options(given: Settings, found: Settings) -> tuple[Settings, Settings, DataModule]:
    """Choose the sizes of the sets. Returns every run's options, the final fit's, and that fit's data."""
    ours: Settings = {"data.val_size": CALIBRATION_SHARE, "data.test_size": MOST_TESTED}
    data = _data(ours, given, found)
    require(data.splits.has_test, "data.test_size = 0 leaves no test set, which a check needs. Raise it.")
    if len(data.training.val) > MOST_VALIDATED:
        ours["data.val_size"] = MOST_VALIDATED
    elif len(data.training.val) < FEWEST_CALIBRATING:
        ours["data.val_size"] = min(FEWEST_CALIBRATING, round(0.25 * len(data.training.train)) or 1)
    if data.scaling.kind == "images" and not data.preparation.legend:
        ours["data.standardise_each"] = "images"
    # So that no seed validates or trains on a row that the final model is tested or calibrated on.
    settings = merge(ours | {"data.test_seed": data.seed}, given, found)
    final = {
        "data.val_size": settings["data.val_size"],
        "data.seed": settings["data.test_seed"],
        "data.reserve": None,
    }
    whole = _data(settings, final)
    settings |= {"data.reserve": settings["data.val_size"], "data.val_size": VALIDATION_SHARE}
    if VALIDATION_SHARE * len(whole.training.train) > MOST_VALIDATED:
        settings["data.val_size"] = MOST_VALIDATED
    return settings, final, whole
