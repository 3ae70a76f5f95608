"""Evidence that rows depend on each other, so that a random split would flatter a model.

Rows may share a column's value, be near copies, or follow each other. Each grouping is tried on a sample, and
counts if quick models clearly score lower once they may not learn from a row's own group.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

ROWS, WIDTH, CELLS = 1200, 32, 1_000_000  # bound the cost
FEWEST_GROUPS, BLOCKS, ROWS_OF_A_CATEGORY = 20, 12, 10
CLEAR_DROP = 0.1  # of the target's variance


@dataclass(frozen=True)
class Dependence:
    """Rows that share the value of a ``column``, that lie within a ``radius``, or else that are a series."""

    column: int | str | None = None
    is_identifier: bool = False
    radius: float | None = None

    @property
    def is_series(self) -> bool:
        return self.column is None and self.radius is None

    def in_words(self, title: str | None) -> str:
        """Say what was found, given the ``title`` of any table's column."""
        rows = f"share a value of column {title or self.column!r}"
        rows = "follow each other" if self.is_series else "are near copies" if self.radius else rows
        return (
            f"Rows that {rows} give each other's target away, so they stay on one side of each split. "
            "Otherwise set data.split to random."
        )


Trial = tuple[Dependence, float, np.ndarray]  # with the drop in score, and the sample's groups


def _scaled(x: np.ndarray) -> np.ndarray:
    some = pd.DataFrame(x[:: len(x) // ROWS + 1], dtype=float)
    low, middle, high = some.quantile([0.01, 0.5, 0.99]).to_numpy().reshape(3, -1)
    return np.arcsinh(np.nan_to_num(4 * (x - middle) / np.where(high > low, high - low, np.inf)))


def _points(x: np.ndarray, is_number: np.ndarray) -> np.ndarray:
    """Place rows in at most WIDTH dimensions, with numbers standardised and categories one-hot."""
    z = np.hstack([_scaled(x[:, is_number]), *map(pd.get_dummies, x.T[~is_number])])
    return z @ np.random.default_rng(0).normal(0, WIDTH**-0.5, (len(z.T), WIDTH)) if len(z.T) > WIDTH else z


def _drop(z: np.ndarray, y: np.ndarray, groups: np.ndarray, errors: int = 3) -> float:
    """Measure what whole groups cost the best quick model, or 0 if so many standard ``errors`` cover it."""
    groups, distances, losses = pd.factorize(groups)[0], cdist(z, z, "sqeuclidean"), []
    z, y = z - z.mean(0), (y - y.mean(0)) / (y.var(0).sum() ** 0.5 or 1)
    for together in (np.arange(len(z)), groups):
        distances[together[:, None] == together] = np.inf
        nearest, ridge = np.argpartition(distances, range(10)), np.zeros_like(y)
        for out in (together % 5 == fold for fold in range(5)):
            ridge[out] = z[out] @ np.linalg.solve(z[~out].T @ z[~out] + np.eye(len(z.T)), z[~out].T @ y[~out])
        guesses = [0, ridge, y[nearest[:, 0]] / 2, *(y[nearest[:, :count]].mean(1) for count in (1, 3, 10))]
        losses.append(min((((y - guess) ** 2).sum(1) for guess in guesses), key=np.sum))
    drop = (drops := losses[1] - losses[0]).mean()
    error = np.linalg.norm(np.bincount(groups, drops - drop)) / len(z)
    return drop if drop > max(CLEAR_DROP, errors * error) else 0


def _alike(y: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Correlate ``y`` between rows with the same value, and between rows with neighbouring values."""
    if (
        not FEWEST_GROUPS < len(pd.unique(values)) < len(values) - FEWEST_GROUPS
        or np.isnan(values).mean() > 0.2
    ):
        return 0, 0
    order = np.argsort(values, kind="stable")
    alike = 1 - (np.diff(y[order], axis=0) ** 2).sum(1) / (2 * y.var(0).sum() or np.inf)
    same = np.diff(values[order]) == 0
    return alike[same].sum() / max(same.sum(), 1), alike[~same].mean()


def value_groups(values: np.ndarray) -> np.ndarray:
    """Number the values by first appearance, so that they need not be kept. A gap is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def near_groups(numbers: np.ndarray, radius: float) -> np.ndarray:
    """Number the sets of rows that steps of at most ``radius`` join."""
    z = _points(numbers, np.ones(len(numbers.T), bool))
    return DBSCAN(radius, min_samples=1).fit_predict(z)


def _shared(x: np.ndarray, is_number: np.ndarray, y: np.ndarray, fixed: float) -> Iterator[Trial]:
    inputs, is_number = len(is_number), np.pad(is_number, (0, len(x.T) - len(is_number)))
    some = slice(max(CELLS // len(x.T) // len(y.T), ROWS))
    same, beside = np.array([_alike(y[some], values[some]) for values in x.T]).T
    beside = beside.clip(0) * is_number  # which a quantity's smooth effect explains
    for place in (p for p in np.argsort(beside - same)[:4].tolist() if same[p] - beside[p] > CLEAR_DROP):
        groups = pd.Series(pd.factorize(value_groups(x[:, place]))[0])
        rows = groups.groupby(groups).head(ROWS // 40).sort_values(kind="stable").index[:ROWS]
        part, own = x[rows], groups[rows].to_numpy()
        is_smooth = is_number[place] and ((part[:, place] % 1 > 0).any() or beside[place] > same[place] / 2)
        used = (np.arange(len(x.T)) < inputs) & (np.arange(len(x.T)) != place)
        # A value with an effect on many rows is a shop, whose fixed size does not make it a group, or a dose.
        if same[place] < fixed and len(x) >= ROWS_OF_A_CATEGORY * groups.nunique():
            used &= ((np.diff(part, axis=0)[np.diff(own) == 0] != 0).mean(0) > 0.2) & (not is_smooth)
        # The column itself is hidden, so that the other inputs must give a row's group away,
        drop = _drop(_points(part[:, used], is_number[used]), y[rows], own) if used.any() else 0
        if not is_smooth and place < inputs and same[place] >= fixed:  # unless each value has its own label.
            drop = max(drop, _drop(own[:, None] / len(own), y[rows], own))
        yield Dependence(place, not is_smooth), drop, own


def _near_copies(x: np.ndarray, is_number: np.ndarray, y: np.ndarray) -> Iterator[Trial]:
    z = _points(x[:, is_number], is_number[is_number])
    rows = np.sort(np.argsort(cdist(z, z[:8]).min(1))[:ROWS])  # a random sample would part the copies
    steps = (tree := linkage(z[rows]))[:, 2]
    by_chance = linkage(np.random.default_rng(0).permuted(z[rows], axis=0))[:, 2].searchsorted(steps, "right")
    within, wider = steps.searchsorted([steps, 2 * steps], "right")
    # At the best radius many rows join, few more would at twice that, and few would if columns were shuffled.
    merit = (
        (within - 3 * (wider - within) - 2 * by_chance) * (wider < len(rows) - FEWEST_GROUPS) * (steps > 0)
    )
    groups = fcluster(tree, radius := 1.2 * float(steps[merit.argmax()]), "distance")
    if merit.max() > len(rows) / 5 and np.bincount(groups).max() < len(rows) / 8:
        yield Dependence(radius=radius), _drop(_points(x[rows], is_number), y[rows], groups), groups


def _is_sorted(steps: np.ndarray) -> np.ndarray:
    return abs(np.nansum(np.sign(steps), 0)) > 0.8 * np.nansum(abs(np.sign(steps)), 0)


def _series(x: np.ndarray, is_number: np.ndarray, y: np.ndarray, among: np.ndarray) -> Iterator[Trial]:
    rows = np.unique(np.linspace(0, len(among) - 50, ROWS // 50, dtype=int)[:, None] + np.arange(50))
    x, y, groups = x[among[rows]], y[among[rows]], rows * BLOCKS // len(among)
    z = _scaled(x[:, is_number])
    near, far = ((z[lag:] - z[:-lag])[rows[lag:] - rows[:-lag] == lag] for lag in (1, 16))
    moves, is_key = (near != 0).mean(0) > 0.5, _is_sorted(near)
    # A reading drifts up and down. In a sorted table, a column jumps about while the key stays the same,
    near, far = (abs(steps[~steps[:, is_key & ~moves].any(1)]) for steps in (near, far))
    ratio = near.sum(0) * len(far) / (far.sum(0) * len(near) + 1e-12) if len(far) >= 50 else 1
    # or else it follows the key smoothly.
    if (moves & ~is_key & (ratio < 0.65) & (ratio > 0.1 * (is_key & moves).any())).any():
        yield Dependence(), _drop(_points(x, is_number), y, groups, errors=2), groups


def _finest(trials: list[Trial]) -> Dependence | None:
    """Choose the smallest groups that explain the drop: the patient, and not the age that visits share."""
    least = 0.8 * max((drop for _, drop, _ in trials), default=0)
    sizes = {d: len(g) / len(set(g)) / (1 + d.is_identifier / 2) for d, drop, g in trials if drop > least}
    return min(sizes, key=sizes.__getitem__, default=None)


def find_dependence(
    x: np.ndarray, is_number: np.ndarray, labels: np.ndarray, keys: np.ndarray, has_classes: bool
) -> Dependence | None:
    """Find what a split must keep together, if anything. The rows' order bears only on a series.

    Args:
        x: [rows, columns], the inputs and then the codes of any other columns. A gap is NaN.
        is_number: [inputs], false for categories.
        labels: [rows], which are quantities unless it ``has_classes``.
        keys: [rows], a hash of each row's inputs. Exact copies count once, as no split parts them.
    """
    codes = np.unique(labels, return_inverse=True)[1]
    y = (
        np.eye(WIDTH, dtype=np.float32)[:, : codes.max() + 1][codes % WIDTH]
        if has_classes
        else codes[:, None] / len(x)
    )
    distinct = (order := np.lexsort([codes, keys]))[np.unique(keys[order], return_index=True)[1]]
    if len(rows := distinct[: max(3 * CELLS // len(x.T), ROWS)]) < 3 * FEWEST_GROUPS:
        return None
    trials = list(_shared(x[rows], is_number, y[rows], fixed=0.75 if has_classes else 0.99))
    x = x[:, : len(is_number)]
    trials += _near_copies(x[rows], is_number, y[rows]) if is_number.any() else ()
    # Groups that are the classes themselves would leave nothing to learn from.
    trials = [trial for trial in trials if not has_classes or len(set(trial[2])) > 3 * codes.max()]
    is_sorted = np.count_nonzero(np.diff(codes)) <= codes.max() or _is_sorted(np.diff(codes))
    if ((found := _finest(trials)) and found.is_identifier) or is_sorted or not is_number.any():
        return found
    return _finest([*trials, *_series(x, is_number, y, np.sort(distinct))])
