"""Evidence that rows depend on each other, so that a random split would flatter a model.

Rows may share a column's value, be near copies, or follow each other. Each grouping is tried on a sample, and
counts if quick models clearly score lower once they may not learn from a row's own group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

ROWS, WIDTH, CELLS = 1200, 32, 1_000_000  # a grouping's rows and dimensions, and the values screened
FEWEST_GROUPS, MANY_GROUPS = 8, 20  # that can be split, and from which a drop in score is evidence enough
MOST_CLUSTERED = 20_000  # rows in a few clusters, since numbering those takes memory for each close pair
ROWS_OF_A_CATEGORY = 10  # a value that has so many on average may be a category, and no group
BLOCKS = 12  # that a series is cut into
STRETCH = 50  # consecutive rows, of which a series' sample is made
FOLDS = 5
CLEAR_DROP = 0.1  # of the target's variance


@dataclass(frozen=True)
class Dependence:
    """Rows that share the value of a ``column``, that lie within a ``radius``, or else that are a series.

    If the rows fall into groups that are ``too_few`` to split by, only their number is given.
    """

    column: int | str | None = None
    is_identifier: bool = False
    radius: float | None = None
    too_few: int = 0

    @property
    def is_series(self) -> bool:
        return self.column is None and self.radius is None and not self.too_few

    def in_words(self, title: str | None) -> str:
        """Say what was found, given the ``title`` of any table's column."""
        if self.too_few:
            return (
                f"The rows fall into {self.too_few} groups of near copies, each with its own target. Those "
                "are too few to split by, so the scores say nothing about a new group. Add rows of others."
            )
        if self.is_series:
            rows = "follow each other"
        elif self.radius:
            rows = "are near copies"
        else:
            rows = f"share a value of column {title or self.column!r}"
        return (
            f"Rows that {rows} give each other's target away, so they stay on one side of each split. "
            "Otherwise set data.split to random."
        )


class Grouping(NamedTuple):
    """One grouping that was tried, with the ``drop`` in score and the ``groups`` of the sample's rows."""

    dependence: Dependence
    drop: float
    groups: np.ndarray

    @property
    def coarseness(self) -> float:
        """Give the mean size of a group, with a discount that lets an identifier win a close call."""
        size = len(self.groups) / len(set(self.groups))
        return size / 1.5 if self.dependence.is_identifier else size


def _scaled(x: np.ndarray) -> np.ndarray:
    """Standardise each column by its quantiles, with logarithmic tails and with 0 for a gap."""
    sample = pd.DataFrame(x[:: len(x) // ROWS + 1], dtype=float)
    low, middle, high = sample.quantile([0.01, 0.5, 0.99]).to_numpy().reshape(3, -1)
    width = np.where(high > low, high - low, np.inf)
    return np.arcsinh(np.nan_to_num(4 * (x - middle) / width))


def _projected(points: np.ndarray) -> np.ndarray:
    """Bring points down to at most WIDTH dimensions, by a projection that about keeps their distances."""
    if points.shape[1] <= WIDTH:
        return points
    return points @ np.random.default_rng(0).normal(0, WIDTH**-0.5, (points.shape[1], WIDTH))


def _points(x: np.ndarray, is_number: np.ndarray) -> np.ndarray:
    """Place rows in at most WIDTH dimensions, with numbers standardised and categories one-hot."""
    one_hot = [pd.get_dummies(codes) for codes in x.T[~is_number]]
    return _projected(np.hstack([_scaled(x[:, is_number]), *one_hot]))


def _held_out_losses(
    points: np.ndarray, y: np.ndarray, distances: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Give each row's squared error under the best quick model, which may not learn from the row's group.

    The models are the mean, a ridge regression and nearest neighbours. ``y`` is centred.
    """
    ridge = np.zeros_like(y)
    for fold in range(FOLDS):
        held_out = groups % FOLDS == fold
        # Means over all the rows would let the others tell a held-out group's target.
        z, mean = points - points[~held_out].mean(0), y[~held_out].mean(0)
        train = z[~held_out]
        weights = np.linalg.solve(train.T @ train + np.eye(z.shape[1]), train.T @ y[~held_out])
        ridge[held_out] = mean + z[held_out] @ weights
    nearest = np.argpartition(np.where(groups[:, None] == groups, np.inf, distances), range(10))
    neighbours = [y[nearest[:, :count]].mean(1) for count in (1, 3, 10)]
    predictions = [0, ridge, neighbours[0] / 2, *neighbours]
    return min((((y - prediction) ** 2).sum(1) for prediction in predictions), key=np.sum)


def _drop(points: np.ndarray, y: np.ndarray, groups: np.ndarray, errors: int = 3) -> float:
    """Measure what whole groups cost the best quick model, or 0 if so many standard ``errors`` cover it."""
    groups = pd.factorize(groups)[0]
    distances = cdist(points, points, "sqeuclidean")
    y = (y - y.mean(0)) / (y.var(0).sum() ** 0.5 or 1)
    by_row = _held_out_losses(points, y, distances, np.arange(len(points)))
    drops = _held_out_losses(points, y, distances, groups) - by_row
    drop = drops.mean()
    standard_error = np.linalg.norm(np.bincount(groups, drops - drop)) / len(points)  # clustered by group
    return drop if drop > max(CLEAR_DROP, errors * standard_error) else 0


def _correlations(y: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Correlate ``y`` between rows with the same value, and between rows with neighbouring values."""
    could_be_groups = MANY_GROUPS < len(pd.unique(values)) < len(values) - MANY_GROUPS
    if not could_be_groups or np.isnan(values).mean() > 0.2:
        return 0, 0
    order = np.argsort(values, kind="stable")
    likeness = 1 - (np.diff(y[order], axis=0) ** 2).sum(1) / (2 * y.var(0).sum() or np.inf)
    same = np.diff(values[order]) == 0
    return likeness[same].sum() / max(same.sum(), 1), likeness[~same].mean()


def value_groups(values: np.ndarray) -> np.ndarray:
    """Number the values by first appearance, so that they need not be kept. A gap is a group of its own."""
    codes = pd.factorize(values)[0]
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def near_groups(numbers: np.ndarray, radius: float) -> np.ndarray:
    """Number the sets of rows that steps of at most ``radius`` join."""
    from sklearn.cluster import DBSCAN  # slow to import

    return DBSCAN(radius, min_samples=1).fit_predict(_projected(_scaled(numbers)))


def _sample_of_groups(groups: pd.Series) -> pd.Index:
    """Choose up to ROWS rows, group after group, with at least 40 groups if there are so many."""
    return groups.groupby(groups).head(ROWS // 40).sort_values(kind="stable").index[:ROWS]


def _varies_within(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Tell which columns often change from one row of a group to its next."""
    steps = np.diff(x, axis=0)[np.diff(groups) == 0]
    return (steps != 0).mean(0) > 0.2


def _shared_values(x: np.ndarray, is_number: np.ndarray, y: np.ndarray, fixed: float) -> Iterator[Grouping]:
    """Try the four columns whose equal values make targets most alike.

    A value has a target of its own if its rows' targets correlate by at least ``fixed``.
    """
    places = np.arange(x.shape[1])
    is_input = places < len(is_number)
    is_number = np.pad(is_number, (0, len(places) - len(is_number)))
    screened = slice(max(CELLS // x.shape[1] // y.shape[1], ROWS))
    same, beside = np.array([_correlations(y[screened], values[screened]) for values in x.T]).T
    beside = beside.clip(0) * is_number  # which a quantity's smooth effect explains
    excess = same - beside
    likeliest = np.argsort(-excess)[:4]
    for place in likeliest[excess[likeliest] > CLEAR_DROP].tolist():
        all_groups = pd.Series(pd.factorize(value_groups(x[:, place]))[0])
        rows = _sample_of_groups(all_groups)
        sample, groups = x[rows], all_groups[rows].to_numpy()
        has_fractions = (sample[:, place] % 1 > 0).any()
        is_smooth = is_number[place] and (has_fractions or beside[place] > same[place] / 2)
        # The column itself is hidden, so that the other inputs must give a row's group away.
        used = is_input & (places != place)
        # A value with an effect on many rows is a shop, whose fixed size does not make it a group, or a dose.
        if same[place] < fixed and len(x) >= ROWS_OF_A_CATEGORY * all_groups.nunique():
            used &= _varies_within(sample, groups) & (not is_smooth)
        drop = _drop(_points(sample[:, used], is_number[used]), y[rows], groups) if used.any() else 0
        # An input whose every value has its own target gives that away by itself.
        if is_input[place] and not is_smooth and same[place] >= fixed:
            drop = max(drop, _drop(groups[:, None] / len(groups), y[rows], groups))
        yield Grouping(Dependence(place, is_identifier=not is_smooth), drop, groups)


def _near_copies(x: np.ndarray, is_number: np.ndarray, y: np.ndarray) -> Iterator[Grouping]:
    """Try the radius at which rows most plainly fall into small clusters, if there is one."""
    points = _projected(_scaled(x[:, is_number]))
    # A random sample would part the copies, so this one is the neighbourhood of a few rows.
    rows = np.sort(np.argsort(cdist(points, points[:8]).min(1))[:ROWS])
    tree = linkage(points[rows])
    radii = tree[:, 2]  # at each of which two clusters join
    shuffled_radii = linkage(np.random.default_rng(0).permuted(points[rows], axis=0))[:, 2]
    # At the best radius many rows join, few more would at twice that, and few would if columns were shuffled.
    joined, at_twice = radii.searchsorted([radii, 2 * radii], "right")
    by_chance = shuffled_radii.searchsorted(radii, "right")
    is_eligible = (radii > 0) & (at_twice < len(rows) - MANY_GROUPS)
    merit = np.where(is_eligible, joined - 3 * (at_twice - joined) - 2 * by_chance, 0)
    radius = 1.2 * float(radii[merit.argmax()])
    groups = fcluster(tree, radius, "distance")
    if merit.max() > len(rows) / 5 and np.bincount(groups).max() < len(rows) / 8:
        yield Grouping(Dependence(radius=radius), _drop(_points(x[rows], is_number), y[rows], groups), groups)


def _share_within(z: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the offsets [rows, columns] from each group's mean, and their share of each column's variance."""
    members = np.eye(groups.max() + 1)[groups]
    offsets = z - (members.T @ z / members.sum(0)[:, None])[groups]
    return offsets, offsets.var(0) / (z.var(0) + 1e-12)


def _separation(numbers: np.ndarray, groups: np.ndarray) -> float:
    """Measure the typical distance from a row to another group, in units of that to its own group's mean.

    It is 0 unless most of the columns that vary within groups do so only a little. A shop's fixed size does
    not vary, and what it sells varies a lot.
    """
    z = _scaled(numbers)
    offsets, shares = _share_within(z, groups)
    varies = shares > 1e-12
    steady = varies & (shares < 0.25)
    if steady.sum() <= varies.sum() / 2:
        return 0
    distances = cdist(points := _projected(z[:, steady]), points)
    nearest = np.where(groups[:, None] == groups, np.inf, distances).min(1)
    return np.median(nearest) / np.linalg.norm(offsets[:, steady], axis=1).mean()


def _few_clusters(numbers: np.ndarray) -> tuple[float, np.ndarray]:
    """Find the radius that most plainly leaves up to MANY_GROUPS clusters, and each row's cluster."""
    tree = linkage(_projected(_scaled(numbers)))
    radii = tree[-MANY_GROUPS:, 2] + 1e-12
    widest = (radii[1:] / radii[:-1]).argmax()
    radius = float(np.sqrt(radii[widest] * radii[widest + 1]))
    return radius, fcluster(tree, radius, "distance") - 1


def _few_groups(
    x: np.ndarray, is_number: np.ndarray, y: np.ndarray, has_classes: bool, tries_clusters: bool
) -> Iterator[Grouping]:
    """Try each column with few values, and the plainest few clusters.

    So few groups cannot show a drop beyond its noise, and are usually a category. So each must also have a
    target of its own, and rows that are nearly the same: all the more so if no column names the groups.
    """
    inputs = x[:, : len(is_number)]
    candidates = [
        (Dependence(n, True), pd.factorize(value_groups(values))[0]) for n, values in enumerate(x.T)
    ]
    if tries_clusters:
        radius, clusters = _few_clusters(inputs[:, is_number])
        candidates.append((Dependence(radius=radius), clusters))
    for dependence, groups in candidates:
        if not 3 < (count := int(groups.max()) + 1) <= MANY_GROUPS:
            continue
        if _share_within(y, groups)[0].var(0).sum() > (0.25 if has_classes else 0.1) * y.var(0).sum():
            continue
        used = np.arange(len(is_number)) != dependence.column
        if _separation(inputs[:, used & is_number], groups) < (8 if dependence.radius else 2):
            continue
        has_lone_class = has_classes and any(len(set(groups[rows])) == 1 for rows in y.T > 0)
        found = Dependence(too_few=count) if count < FEWEST_GROUPS or has_lone_class else dependence
        yield Grouping(found, _drop(_points(inputs[:, used], is_number[used]), y, groups, errors=0), groups)


def _is_sorted(steps: np.ndarray) -> np.ndarray:
    """Tell which columns take nearly all of their steps in one direction."""
    signs = np.sign(steps)
    return abs(np.nansum(signs, 0)) > 0.8 * np.nansum(abs(signs), 0)


def _steps(z: np.ndarray, rows: np.ndarray, lag: int) -> np.ndarray:
    """Give the differences between those of a sample's ``rows`` that lie ``lag`` apart in the source."""
    return (z[lag:] - z[:-lag])[rows[lag:] - rows[:-lag] == lag]


def _drifts(z: np.ndarray, rows: np.ndarray) -> bool:
    """Tell whether some column wanders up and down, as a reading does and no column of a sorted table."""
    near, far = _steps(z, rows, 1), _steps(z, rows, 16)
    moves, is_key = (near != 0).mean(0) > 0.5, _is_sorted(near)
    # In a sorted table, a column jumps about while the key stays the same,
    near, far = (abs(steps[~steps[:, is_key & ~moves].any(1)]) for steps in (near, far))
    if len(far) < STRETCH:
        return False
    ratio = near.sum(0) * len(far) / (far.sum(0) * len(near) + 1e-12)  # of the mean steps
    # or else it follows a key that moves smoothly.
    least = 0.1 if (is_key & moves).any() else 0
    # A key that starts again, as within each shop, orders what follows it better than the file does.
    for key in z.T[is_key & moves]:
        by_key = abs(np.diff(z[np.argsort(key, kind="stable")], axis=0)).mean(0)
        moves &= by_key > 0.8 * near.mean(0)
    return bool((moves & ~is_key & (least < ratio) & (ratio < 0.65)).any())


def _series(x: np.ndarray, is_number: np.ndarray, y: np.ndarray, among: np.ndarray) -> Iterator[Grouping]:
    """Try blocks of consecutive rows, from ``among`` these, if some input drifts."""
    starts = np.linspace(0, len(among) - STRETCH, ROWS // STRETCH, dtype=int)
    rows = np.unique(starts[:, None] + np.arange(STRETCH))
    x, y, groups = x[among[rows]], y[among[rows]], rows * BLOCKS // len(among)
    if _drifts(_scaled(x[:, is_number]), rows):
        yield Grouping(Dependence(), _drop(_points(x, is_number), y, groups, errors=2), groups)


def _are_stretches(numbers: np.ndarray, radius: float) -> bool:
    """Tell whether each set of near copies is followed by a similar one, as in a series that lingers."""
    firsts = np.sort(np.unique(near_groups(numbers, radius), return_index=True)[1])
    z = _scaled(numbers)[firsts]
    steps = np.diff(z, axis=0)
    is_correlated = (steps**2).mean(0) < z.var(0)  # by over a half, from each set to the next
    return len(z) > MANY_GROUPS and bool((is_correlated & ~_is_sorted(steps)).any())


def _finest(groupings: list[Grouping]) -> Dependence | None:
    """Choose the smallest groups that explain the drop: the patient, and not the age that visits share."""
    least = 0.8 * max((grouping.drop for grouping in groupings), default=0)
    explaining = [grouping for grouping in groupings if grouping.drop > least]
    return min(explaining, key=lambda grouping: grouping.coarseness).dependence if explaining else None


def _targets(codes: np.ndarray, has_classes: bool) -> np.ndarray:
    """Give [rows, outputs] to predict: classes one-hot, sharing at most WIDTH outputs, or else ranks."""
    if has_classes:
        return np.eye(WIDTH, dtype=np.float32)[:, : codes.max() + 1][codes % WIDTH]
    return codes[:, None] / len(codes)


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
    y = _targets(codes, has_classes)
    order = np.lexsort([codes, keys])  # by hash, which is random but the same however the rows are sorted
    distinct = order[np.unique(keys[order], return_index=True)[1]]
    rows = distinct[: max(3 * CELLS // x.shape[1], ROWS)]
    if len(rows) < 3 * MANY_GROUPS:
        return None
    inputs = x[:, : len(is_number)]
    groupings = list(_shared_values(x[rows], is_number, y[rows], fixed=0.75 if has_classes else 0.99))
    if is_number.any():
        groupings += _near_copies(inputs[rows], is_number, y[rows])
        sample = rows[:ROWS]
        groupings += _few_groups(x[sample], is_number, y[sample], has_classes, len(x) <= MOST_CLUSTERED)
    if has_classes:  # groups that are the classes themselves would leave nothing to learn from
        groupings = [grouping for grouping in groupings if len(set(grouping.groups)) > 3 * codes.max()]
    found = _finest(groupings)
    is_class_by_class = has_classes and np.count_nonzero(np.diff(codes)) <= codes.max()
    is_sorted_by_target = is_class_by_class or _is_sorted(np.diff(codes))
    if (found and found.is_identifier) or is_sorted_by_target or not is_number.any():
        return found
    series = list(_series(inputs, is_number, y, np.sort(distinct)))
    costs_most = series and all(series[0].drop > grouping.drop for grouping in groupings)
    if costs_most and found and found.radius and _are_stretches(inputs[:, is_number], found.radius):
        return series[0].dependence
    return _finest([*groupings, *series])
