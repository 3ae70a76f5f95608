"""Which examples train, validate and test. No group is ever on two sides, and no test row is the earlier."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from uqhole.core.seeds import generator
from uqhole.core.text import fold
from uqhole.data.copies import originals, split_by_keys
from uqhole.data.examples import Subset
from uqhole.data.labels import label_key, positions
from uqhole.data.subsets import count_of, shuffled
from uqhole.errors import listed, require

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1
VALIDATION_CAP, VALIDATION_MASKS = 5000, 40


@dataclass(frozen=True)
class TrainingSplit:
    train: Subset
    val: Subset


def _split_groups(examples: Subset, count: int, *stream: int | str) -> tuple[Subset, Subset]:
    """Set whole groups aside, in a random order, until they hold about ``count`` examples."""
    assert examples.groups is not None
    _, which, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    require(
        len(sizes) > 1, "data.group has too few groups to split: training, validation and test each need one."
    )
    order = torch.randperm(len(sizes), generator=generator(*stream)).numpy()
    taken = abs(sizes[order].cumsum()[:-1] - count).argmin() + 1
    return examples.partition(np.isin(which, order[:taken]))


def _split_latest(examples: Subset, count: int, *stream: int | str) -> tuple[Subset, Subset]:
    """Set about the latest ``count`` examples aside. Rows of one moment stay together, and so do groups.

    Where groups overlap in time, the rows that would break either rule are left out.
    """
    times: Any = examples.times
    moments, counts = np.unique(times, return_counts=True)
    require(len(moments) > 1, "data.time has too few different times to split by. Set data.split to random.")
    if examples.groups is None:
        start = moments[1 + abs(len(times) - counts.cumsum()[:-1] - count).argmin()]
        return examples.partition(times >= start)
    _, which, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    order = torch.randperm(len(sizes), generator=generator(*stream)).numpy()
    order = order[np.argsort(-(np.bincount(which, times) / sizes)[order], kind="stable")]
    best, sides = 0.0, []
    for widening in (1, 1.25, 1.5, 2):
        aside = np.isin(which, order[: abs(sizes[order].cumsum()[:-1] - widening * count).argmin() + 1])
        for start in np.quantile(times[aside], np.linspace(0, 0.8, 9), method="higher"):
            early, late = ~aside & (times < start), aside & (times >= start)
            if (merit := early.sum() * math.sqrt(min(late.sum(), count))) > best:
                best, sides = merit, [early, late]
    require(sides, "No split keeps both the groups and the times apart. Set data.split to group or to time.")
    return examples[torch.from_numpy(sides[0])], examples[torch.from_numpy(sides[1])]


def _set_aside(examples: Subset, count: int, *stream: int | str) -> tuple[Subset, Subset]:
    return (_split_groups if examples.times is None else _split_latest)(examples, count, *stream)


def split_off_test(examples: Subset, seed: int, stratify: bool, copies: bool) -> tuple[Subset, Subset]:
    """Split a source into the training pool and the test set. ``copies`` stay together."""
    if copies:
        return split_by_keys(examples, split_off_test(originals(examples), seed, stratify, False)[1].keys)
    count = max(round(TEST_SHARE * len(examples)), 1)
    if examples.groups is not None or examples.times is not None:
        return _set_aside(examples, count, seed, "test")
    order = shuffled(examples, stratify, seed, "test")
    return order[:-count], order[-count:].in_order()


def hold_out(examples: Subset, classes: list[Any]) -> tuple[Subset, Subset]:
    """Split examples into those outside these classes and those in them."""
    if not classes:
        return examples, examples[:0]
    return examples.partition(positions(np.asarray(examples.labels), classes) >= 0)


def classes_to_learn(labels: np.ndarray, held_out: list[Any], source: str, fewest: int = 2) -> list[Any]:
    """Give the classes that are not held out, in the outputs' order."""
    classes, counts = np.unique(labels, return_counts=True)
    require(
        set(map(label_key, held_out)) <= set(map(label_key, classes.tolist())),
        f"data.ood_classes has {listed(held_out)}, but the classes of {source} are {listed(classes)}. "
        "Correct it.",
    )
    kept = positions(classes, held_out) < 0
    classes, counts = classes[kept], counts[kept]
    require(
        len(classes) > 1,
        f"{source} has only the class {listed(classes)} to train on; at least two are needed.",
    )
    require(
        counts.min() >= fewest,
        f"In {source}, each of the classes {listed(classes[counts == 1])} has one example, too few to split. "
        "Correct the label, add examples, or list it in data.ood_classes.",
    )
    return sorted(classes.tolist(), key=fold if classes.dtype.kind == "U" else None)


def split_pool(
    pool: Subset,
    train_size: int | float | None,
    val_size: int | float | None,
    seed: int,
    classes: list[Any] | None,
    copies: bool = False,
) -> TrainingSplit:
    """Take training examples from the front of one stratified order, and validation ones from its back.

    So training subsets are nested, and validation data is the same for all of them. A training
    count that reaches into the validation examples takes them, unless they were set aside by group or time.
    """
    default = min(round(VALIDATION_SHARE * len(pool)), VALIDATION_CAP)
    if pool.source.masks:  # sets of masks are small, and a threshold from ten images may flag a quarter
        default = max(default, min(len(pool) // 4, VALIDATION_MASKS))
    val = default if val_size is None else min(count_of(val_size, len(pool), "val_size"), len(pool))
    by_group = None
    if (pool.groups is not None or pool.times is not None) and val:
        pool, by_group = _set_aside(pool, val, seed, "val")
        by_group = by_group if val_size is None else shuffled(by_group, bool(classes), seed, "val")[:val]
        val = 0
    order = shuffled(pool, bool(classes), seed, "subset")
    if copies and val:
        distinct = shuffled(originals(pool), bool(classes), seed, "val")
        rest, aside = split_by_keys(order, distinct[-max(round(val * len(distinct) / len(pool)), 1) :].keys)
        order, val = Subset(pool.source, torch.cat([rest.rows, aside.rows])), len(aside)
    size, least = len(pool), len(classes) if classes else 2
    train = size - val if train_size is None else count_of(train_size, size - val, "train_size")
    require(
        train <= size, f"data.train_size is {train}, but there are only {size} training examples. Lower it."
    )
    require(
        train >= least,
        f"{train} training examples cannot cover {f'{least} classes' if classes else 'a regression'}. "
        "Raise data.train_size (1.0 means all, 1 means one example), or lower data.val_size.",
    )
    if classes:
        assert pool.labels is not None
        absent = sorted(set(classes) - set(np.unique(pool.labels).tolist()))
        advice = "Try another data.seed" if pool.times is None else "Set data.split to random"
        by = "No group left" if pool.times is None else "No row that is early enough"
        require(not absent, f"{by} for training has the classes {listed(absent)}. {advice}.")
    left = order[max(size - val, train) :] if by_group is None else by_group
    return TrainingSplit(order[:train], split_by_keys(left, order[:train].keys)[0] if copies else left)
