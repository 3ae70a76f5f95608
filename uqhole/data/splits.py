"""Which examples train, validate and test."""

from dataclasses import dataclass

import numpy as np
import torch

from uqhole.data.examples import Subset
from uqhole.data.subsets import count_of, stratified
from uqhole.errors import require

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1
VALIDATION_CAP = 5000


@dataclass(frozen=True)
class TrainingSplit:
    train: Subset
    val: Subset
    classes: list[int]


def split_off_test(examples: Subset, seed: int) -> tuple[Subset, Subset]:
    """The training pool and the test set of a source that comes with no test set."""
    shuffled = stratified(examples, seed, "test")
    pool = len(shuffled) - max(round(TEST_SHARE * len(shuffled)), 1)
    return shuffled[:pool], Subset(examples.source, shuffled[pool:].rows.sort().values)


def hold_out(examples: Subset, classes: list[int]) -> tuple[Subset, Subset]:
    """The examples outside these classes, and those in them."""
    assert examples.labels is not None
    held = torch.from_numpy(np.isin(examples.labels, classes))
    return examples[~held], examples[held]


def split_pool(
    pool: Subset, train_size: int | float | None, val_size: int | float | None, seed: int
) -> TrainingSplit:
    """Training examples from the front of one stratified order, and validation examples from its back.

    So training subsets are nested, and validation data is the same for all of them. A training
    count that reaches into the validation examples takes them.
    """
    assert pool.labels is not None
    classes = np.unique(pool.labels).tolist()
    require(len(classes) > 1, f"The training data has the classes {classes}; at least two are needed.")
    size = len(pool)
    default = min(round(VALIDATION_SHARE * size), VALIDATION_CAP)
    val = default if val_size is None else min(count_of(val_size, size, "val_size"), size)
    train = size - val if train_size is None else count_of(train_size, size - val, "train_size")
    require(train <= size, f"data.train_size is {train}, but there are only {size} training examples.")
    require(
        train >= len(classes),
        f"{train} training examples cannot cover {len(classes)} classes. Raise data.train_size "
        "(1.0 means all, 1 means one example), or lower data.val_size.",
    )
    order = stratified(pool, seed, "subset")
    return TrainingSplit(order[:train], order[max(size - val, train) :], classes)
