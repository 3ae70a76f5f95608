"""Seeded, stratified, nested subsets."""

import numpy as np
import torch

from uqhole.core.seeds import generator
from uqhole.data.examples import Subset
from uqhole.data.readers import limits
from uqhole.errors import require

SLOW_ROWS = 5000


def shuffled(examples: Subset, stratify: bool, *stream: int | str) -> Subset:
    """Shuffle examples; with ``stratify``, each prefix has the classes in proportion, one of each first.

    The r-th of a class's n examples is placed at (r + ½) / n. Prefixes of one order are nested.
    """
    examples = examples[torch.randperm(len(examples), generator=generator(*stream))]
    if examples.labels is None or not stratify:
        return examples
    _, classes, counts = np.unique(examples.labels, return_inverse=True, return_counts=True)
    rank = np.empty(len(examples))
    rank[np.argsort(classes, kind="stable")] = np.concatenate([np.arange(count) for count in counts])
    place = np.where(rank == 0, 0, (rank + 0.5) / counts[classes])
    return examples[torch.from_numpy(np.argsort(place, kind="stable"))]


def count_of(size: int | float, available: int, option: str) -> int:
    """Give the number of examples that a count, or a fraction of those available, stands for."""
    if isinstance(size, float) and size <= 1:
        require(size >= 0, f"data.{option} cannot be negative: {size}.")
        return round(size * available)
    require(
        size >= 0 and float(size).is_integer(),
        f"data.{option} must be a whole count or a fraction up to 1.0, not {size}.",
    )
    return int(size)


def repeating(examples: Subset, distinct: int | None, least: int) -> Subset:
    """Repeat the first ``distinct`` examples until there are as many as before."""
    if distinct is None:
        return examples
    require(distinct >= least, f"data.distinct must be at least {least}, not {distinct}. Raise it.")
    return examples[torch.arange(len(examples)) % distinct]


def capped(examples: Subset, size: int | float | None, option: str, stratify: bool) -> Subset:
    """Keep at most ``size`` examples, in their order. They are the same ones under every seed."""
    if size is None:
        return examples
    count = count_of(size, len(examples), option)
    require(count > 0, f"data.{option} = {size} leaves no examples. Raise it.")
    return shuffled(examples, stratify, "cap")[:count].in_order()


def manageable(examples: Subset, shrink: int = 1) -> Subset:
    """Keep all of a small set, and a sample of a large one. ``shrink`` makes room for wider copies of it."""
    room = limits.SMALL_BYTES // shrink // examples.source.row_bytes
    room = max(min(room, SLOW_ROWS) if examples.source.stamp else room, 100)
    return examples if len(examples) <= room else capped(examples, room, "", stratify=False)
