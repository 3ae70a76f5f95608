"""The rows that each member of a refitted ensemble trains on. None has a row twice, which would leak across
the folds of a search inside it, and would look like data without noise to a Gaussian process."""

import math
from typing import NamedTuple

import numpy as np

from uqhole.core.seeds import derive_seed

FEWEST_ROWS = 5  # of a class, for five folds


class Resample(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray | None = None


def resample(strata: np.ndarray, codes: np.ndarray, weighted: bool, seed: int, member: int) -> Resample:
    """Draw rows within each of the ``strata``, with one for each category in ``codes`` [rows, columns].

    If it is ``weighted``, it is a bootstrap resample with its counts for weights. Otherwise it is half of the
    rows, which varies as much (Wu, 1990); the next member has the other half.
    """
    random = np.random.default_rng(derive_seed(seed, "resample", member if weighted else member // 2))
    counts = np.zeros(len(strata))
    for rows in (np.flatnonzero(strata == stratum) for stratum in np.unique(strata)):
        if weighted:
            counts[rows] = random.multinomial(len(rows), np.full(len(rows), 1 / len(rows)))
        else:
            order = random.permutation(rows)[:: -1 if member % 2 else 1]
            counts[order[: max(math.ceil(len(rows) / 2), FEWEST_ROWS)]] = 1
    for column in codes.T:
        for absent in np.setdiff1d(column, column[counts > 0]):
            counts[random.choice(np.flatnonzero(column == absent))] = 1
    rows = random.permutation(np.flatnonzero(counts))
    return Resample(rows, counts[rows] if weighted else None)
