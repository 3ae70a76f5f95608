"""Chooses real rows to hold out as unfamiliar, and measures how well plain distance finds such rows."""

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor

from uqhole.config.settings import Settings
from uqhole.data.examples import Subset
from uqhole.data.module import DataModule
from uqhole.data.region import Region
from uqhole.data.subsets import capped, manageable
from uqhole.data.withheld import TARGET
from uqhole.metrics.ranking import auroc

REGION = 0.15
SHARES = (0.05, 0.35)  # of the rows, that a category may have to be held out
FEWEST_ROWS = 15
LEAST_MIXED = 0.6  # the entropy of the held-out rows' classes, over that of all rows
MOST_NEIGHBOURS, MOST_QUERIES = 10_000, 1000


def _is_mixed(labels: np.ndarray | None, inside: np.ndarray) -> bool:
    """Say whether the rows ``inside`` mix any classes. Deep inside one, every good model is rightly sure."""
    if labels is None:
        return True
    held, every, kept = (np.unique_counts(part).counts for part in (labels[inside], labels, labels[~inside]))
    return entropy(held) >= LEAST_MIXED * entropy(every) and len(kept) == len(every) and kept.min() >= 5


def _can_hold_out(column: str, labels: np.ndarray | None, inside: np.ndarray) -> bool:
    can_be_named = "." not in column and column != TARGET
    return can_be_named and SHARES[0] <= inside.mean() <= SHARES[1] and _is_mixed(labels, inside)


def _a_class(labels: np.ndarray) -> Settings | None:
    """Hold out every fourth of the classes that have rows enough, as long as two are left."""
    names, counts = np.unique(labels, return_counts=True)
    usable = names[(counts >= FEWEST_ROWS) & (counts <= 0.5 * len(labels))]
    return {"data.ood_rows": {TARGET: usable[::4].tolist()}} if len(names) > 2 and len(usable) else None


def _a_category(data: DataModule, some: Subset, labels: np.ndarray | None) -> Settings | None:
    """Hold out the category whose numbers differ most from the rest, as another site's would."""
    if not (columns := data.preparation.columns):
        return None
    raw, count = some.inputs, len(columns.numeric)
    numbers, found = data.scaling(raw)[:, :count], []
    for index, (name, words) in enumerate(columns.categories.items(), start=count):
        for code in raw[:, index].unique().long().tolist():
            inside = (raw[:, index] == code).numpy()
            if words[code] and inside.sum() >= FEWEST_ROWS and _can_hold_out(name, labels, inside):
                distance = float((numbers[inside].mean(0) - numbers[~inside].mean(0)).norm())
                found.append((distance, name, words[code]))
    return {"data.ood_rows": {max(found)[1]: [max(found)[2]]}} if found else None


def _a_region(data: DataModule, some: Subset, labels: np.ndarray | None) -> Settings | None:
    """Hold out one end of the main axis; or, if that is one class, of the column that most follow."""
    if len(data.scaling.mean) <= len(data.scaling.cycles):
        return None
    inside = np.isin(some.rows, Region(some, REGION, bool(data.classes)).split(some)[1].rows)
    if not data.scaling.cycles and _is_mixed(labels, inside):
        return {"data.ood_region": REGION}
    if not (columns := data.preparation.columns):
        return None
    raw = some.inputs[:, : len(columns.numeric)]
    correlations = data.scaling(some.inputs)[:, : raw.shape[1]].T.corrcoef().nan_to_num()
    ties = correlations.square().reshape(raw.shape[1], -1).sum(1)
    for index in ties.argsort(descending=True, stable=True).tolist():
        name, limit = columns.numeric[index], float(raw[:, index].nanquantile(1 - REGION))
        if name not in columns.dates and _can_hold_out(name, labels, (raw[:, index] >= limit).numpy()):
            return {"data.ood_rows": {name: limit}}
    return None


def real_hold_outs(data: DataModule) -> list[Settings]:
    """Return the data options of up to two runs, each of which holds something out."""
    some = manageable(capped(data.training.train, 5000, "", stratify=False), 8)
    labels = np.asarray(some.labels) if data.classes else None
    of_class = _a_class(np.asarray(data.training.train.labels)) if data.classes else None
    of_category = _a_category(data, some, labels)
    of_region = None if of_class or of_category else _a_region(data, some, labels)
    return [options for options in (of_class, of_category, of_region) if options]


def nearest_neighbour_aurocs(data: DataModule) -> dict[str, float]:
    """Measure how well the distance to the nearest training row finds each OOD set."""

    def vectors(examples: Subset, most: int) -> Tensor:
        return data.scaling(manageable(capped(examples, most, "", stratify=False), 8).inputs).flatten(1)

    if data.scaling.tree or data.description.has_tokens:
        return {}
    train = vectors(data.training.train, MOST_NEIGHBOURS)
    found = {
        name: torch.cdist(vectors(part, MOST_QUERIES), train).amin(1) for name, part in data.testing.items()
    }
    return {
        name: float(auroc(found["test"], distances)) for name, distances in found.items() if name != "test"
    }
