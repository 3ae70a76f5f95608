"""Chooses the rows to label next, and replays that choice on rows that are labelled already."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from uqhole.core.seeds import generator
from uqhole.errors import notify, require
from uqhole.model.decisions.selection import Selector, score
from uqhole.studies.selection.pools import Vectors, is_empty, model_vectors, read_vectors

MOST_CHOSEN = 5000
FEWEST_TO_REPLAY, MOST_REPLAYED = 100, 3000
BATCHES, SEEDS, TEST_SHARE = 6, 5, 0.3


def vectors_of(
    labelled: Any, pool: Any, target: str | list[str] | None, model: Any, data: dict[str, Any] | None
) -> Vectors:
    require(not is_empty(pool), "The pool has no rows.")
    require(model is None or not data, "A model prepares its own inputs. Leave `data` out.")
    if model is None:
        return read_vectors(labelled, pool, target, data or {})
    return model_vectors(model, labelled, pool, target)


def chosen_indices(found: Vectors, count: int, seed: int) -> np.ndarray:
    fresh = found.fresh
    if len(fresh) < count:
        notify(
            f"The pool has only {len(fresh):,} different rows that are not labelled yet, "
            "so those are all chosen."
        )
    if not len(fresh):
        return fresh
    pool = found.pool if len(fresh) == len(found.pool) else found.pool[fresh]
    selector = Selector(found.inputs, found.classifies, seed)
    return fresh[selector.choose(found.x, found.y, pool, min(count, len(fresh))).numpy()]


def replay(found: Vectors, seed: int) -> pd.DataFrame:
    """Score selecting and random choice as each labels a quarter of the rows. Other rows test them."""
    require(
        len(found.y) >= FEWEST_TO_REPLAY,
        f"A backtest needs at least {FEWEST_TO_REPLAY} labelled rows, and there are {len(found.y)}.",
    )
    runs = []
    for repeat in range(SEEDS):
        selector = Selector(found.inputs, found.classifies, seed + repeat)
        order = torch.randperm(len(found.y), generator=generator(seed, "backtest", repeat))[:MOST_REPLAYED]
        test, rows = order.tensor_split([int(TEST_SHARE * len(order))])
        step = max(len(rows) // (4 * (BATCHES + 1)), 4)
        picked = rows[: 2 * step]
        for batch in range(BATCHES + 1):
            for rule, labelled in (("select", picked), ("random", rows[: len(picked)])):
                value = score(selector, found.x[labelled], found.y[labelled], (found.x[test], found.y[test]))
                runs.append({"rule": rule, "seed": repeat, "labels": len(labelled), "score": value})
            if batch < BATCHES:
                left = rows[~torch.isin(rows, picked)]
                chosen = selector.choose(found.x[picked], found.y[picked], found.x[left], step)
                picked = torch.cat([picked, left[chosen]])
    return pd.DataFrame(runs).assign(measure="accuracy" if found.classifies else "R²")
