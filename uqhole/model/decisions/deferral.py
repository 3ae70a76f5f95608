"""Which rows to hand to a person, so that few of the others are wrong.

It is Learn then Test (Angelopoulos et al., 2021): each threshold on the chance of error is a hypothesis, with
an exact binomial test on held-out rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.errors import listed, require
from uqhole.likelihoods.categorical import ROUNDING
from uqhole.likelihoods.tolerance import listed_tolerances, parsed

CONFIDENCE = 0.9
STEPS = 100
STARTS = [0.3, 0.55, 0.8]  # as shares of the rows; the first start is the fewest rows that could pass
# A rare class passes only once enough of it is answered, and may soon fail again.
STARTS_PER_CLASS = [0.05, 0.1, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8]
CLEARLY, MOST_NAMED = 0.05, 3


class Classes(NamedTuple):
    """Holds rows' true and predicted class indices, and the share that the model expects of each class.

    A class that training never had has the label −1.
    """

    labels: np.ndarray
    predictions: np.ndarray
    shares: np.ndarray


def _counts(first: int, last: int) -> list[int]:
    return np.unique(np.linspace(first, last, STEPS).round().astype(int)).tolist() if last else []


def _tally(groups: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(groups[groups >= 0], minlength=count)


def _weighted(chance: Any, odds: list[float], predictions: Any) -> Any:
    """Return the chance of error if all classes were as common, so that a common answer must be surer."""
    scaled = chance * (chance.new_tensor(odds) if isinstance(chance, Tensor) else np.array(odds))[predictions]
    return scaled / (scaled + 1 - chance)


def _most_answered(
    chances: np.ndarray,
    wrong: np.ndarray,
    groups: np.ndarray,
    count: int,
    max_error: float,
    parts: Sequence[float],
) -> int:
    """Find how many of these rows, sorted by their chances, can be answered in each of ``count`` groups.

    The thresholds are tested in turn, from the strictest. Each that passes hands its share of the doubt to
    the next, and a few start with a share of their own, so that one early error does not end the search
    (the fallback procedure of Wiens, 2003).
    """
    # Where each test would pass with an error or two to spare, or else with all the rows.
    first = min(math.ceil(6 * count / max_error), len(chances))
    starts = [first, *(max(part * len(chances), first) for part in parts)]
    share, doubt, best = (1 - CONFIDENCE) / len(starts), 0.0, 0
    for rows in _counts(first, len(chances)):
        while starts and rows >= starts[0]:
            doubt, starts = doubt + share, starts[1:]
        rows = int(np.searchsorted(chances, chances[rows - 1], "right"))  # ties go together
        answered = groups[:rows]
        passes = (
            bdtr(_tally(answered[wrong[:rows]], count), _tally(answered, count), max_error).max() <= doubt
        )
        doubt, best = doubt * passes, rows if passes else best
    return best


@dataclass(frozen=True)
class ErrorLimit:
    """Promises with 90% confidence that at most ``max_error`` of the answers not deferred are wrong.

    Attributes:
        max_error: The share that may be wrong.
        tolerance: How far off a quantity must be to count as wrong: an amount, a share such as "20%",
            or a list for several.
        threshold: The chance of error above which a row is deferred. It is −1 if all are.
        automated: The share of the held-out rows that were not deferred.
        rows: How many were held out.
        curve: The trade-off on those rows: shares that are answered, each with the share of those that is
            wrong.
        odds: For a limit within each class, what multiplies the odds of an error for each predicted class,
            before the ``threshold`` applies.
        counts: For each true class, its held-out rows, those that were answered, and the wrong answers.
        classes: Their names.
        is_of_quality: Whether the ``tolerance`` is the least quality of a mask or of a text's tags.
    """

    max_error: float
    tolerance: Any
    threshold: float
    automated: float
    rows: int
    curve: list[list[float]]
    odds: list[float] | None = None
    counts: list[list[int]] | None = None
    classes: list[Any] | None = None
    is_of_quality: bool = False

    @staticmethod
    def check(
        max_error: float, tolerance: Any, about: DataDescription, called: str = "error_tolerance"
    ) -> None:
        """Refuse a limit or a tolerance that does not suit a model of this data."""
        require(
            0 < max_error < 1, f"max_error is a share above 0 and below 1, such as 0.02, not {max_error}."
        )
        if about.elements:
            return require(
                0 < (parsed(tolerance) or [0])[0] < 1,
                f"For {about.elements}, max_error needs {called}: the quality under which an example counts "
                "as wrong. That is a number above 0 and below 1, such as 0.8.",
            )
        if about.task == "classification":
            return require(tolerance is None, f"{called} is for a quantity. Leave it out.")
        each, count = listed_tolerances(tolerance), about.outputs
        return require(
            len(each) in (1, count) and all(map(parsed, each)),
            f"For a quantity, max_error needs {called}: how far off an answer must be to be wrong. "
            'That is an amount above 0, or a share of the true value below 100%, such as "20%".'
            + (f" Give one, or one for each of the {count} targets." if count > 1 else ""),
        )

    @classmethod
    def fit(
        cls,
        chance: np.ndarray,
        wrong: np.ndarray,
        flagged: np.ndarray,
        max_error: float,
        tolerance: Any = None,
        classes: Classes | None = None,
        per_class: bool = False,
    ) -> "ErrorLimit":
        """Fit to each held-out row's ``chance`` of error, and whether it is ``wrong`` and ``flagged``.

        For a limit ``per_class``, a threshold passes only if it does so in every class. That test is valid
        for all of them at once (Berger, 1982).
        """
        groups, count, starts, odds = np.zeros(len(chance), int), 1, STARTS, None
        if classes and per_class:
            require(
                (classes.labels >= 0).all(),
                "Some of these rows have a class that the model was not trained on, so no limit can hold "
                "within it. Leave those rows out, or leave per_class out.",
            )
            groups, count, starts = classes.labels, len(classes.shares), STARTS_PER_CLASS
            shares = classes.shares.clip(1e-9, 1 - 1e-9)
            odds = ((count - 1) * shares / (1 - shares)).tolist()
            chance = _weighted(chance, odds, classes.predictions)
        order = np.flatnonzero(~flagged)[np.argsort(chance[~flagged], kind="stable")]
        best = _most_answered(chance[order], wrong[order], groups[order], count, max_error, starts)
        errors, shown = wrong[order].cumsum(), _counts(min(10, len(order)), len(order))
        curve = [[float(rows / len(chance)), float(errors[rows - 1] / rows)] for rows in shown]
        threshold = float(chance[order[best - 1]]) if best else -1.0
        limit = cls(max_error, tolerance, threshold, best / len(chance), len(chance), curve, odds)
        if not classes:
            return limit
        answered = order[:best]
        parts = classes.labels, classes.labels[answered], classes.labels[answered[wrong[answered]]]
        counts = np.stack([_tally(labels, len(classes.shares)) for labels in parts], 1)
        return replace(limit, counts=counts.tolist())

    def named(self, classes: Sequence[Any] | None) -> "ErrorLimit":
        """Give the classes their names, as plain values."""
        names = [name if type(name) in (bool, int, float) else str(name) for name in classes or ()]
        return replace(self, classes=names or None)

    @property
    def per_class(self) -> bool:
        """Whether the limit holds within each true class."""
        return self.odds is not None

    @property
    def by_class(self) -> pd.DataFrame:
        """Each true class's held-out ``rows``, the share ``answered``, and the ``error`` among those."""
        index = pd.Index(self.classes or range(len(self.counts or ())), name="class")
        rows, answered, wrong = (pd.Series(own, index) for own in np.reshape(self.counts or [], (-1, 3)).T)
        return pd.DataFrame({"rows": rows, "answered": answered / rows, "error": wrong / answered})

    def defers(self, chance: Any, flagged: Any, predictions: Any = None) -> Any:
        """Say which rows are deferred, from arrays or from tensors."""
        chance = chance if self.odds is None else _weighted(chance, self.odds, predictions)
        return flagged | ~(chance <= self.threshold * (1 + ROUNDING))

    def _worse_classes(self) -> str:
        """Name the classes whose answers are clearly more often wrong than the limit."""
        if not self.counts or self.per_class:
            return ""
        _, answered, wrong = np.array(self.counts).T
        is_worse = bdtrc(wrong - 1, answered, self.max_error) < CLEARLY / len(wrong)
        errors = self.by_class["error"][is_worse].sort_values(ascending=False)
        if errors.empty:
            return ""
        each = [f"{error:.0%} of those in the class {listed([name])}" for name, error in errors.items()]
        more = f", and too many in {len(each) - MOST_NAMED} more classes" if len(each) > MOST_NAMED else ""
        return (
            f" That is an average, and of the answered rows {' and '.join(each[:MOST_NAMED])} are wrong"
            f"{more}. With per_class=True, limit_error holds the limit within each class."
        )

    def _remedy(self) -> str:
        """Say what would let some rows be answered. More rows help only if some share is within the limit."""
        if not self.curve:
            return "All of them are flagged. Fit the model again, with rows like these."
        if (least := min(error for _, error in self.curve)) > self.max_error:
            return (
                f"Even of the safest answers {least:.0%} are wrong. Fit the model again, with more rows like "
                "these, or raise max_error."
            )
        return "Raise max_error, or hold out more rows."

    def __str__(self) -> str:
        each = listed_tolerances(self.tolerance) if self.tolerance else []
        amounts = " or ".join(own if isinstance(own, str) else f"{own:g}" for own in each)
        wrong = f"off by more than {amounts}" if amounts else "wrong"
        wrong = f"under a true quality of {amounts}" if self.is_of_quality else wrong
        wrong += " in each true class" if self.per_class else ""
        limit = f"{100 * self.max_error:.3g}%"
        needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-self.max_error) / 0.95)
        if self.automated:
            return (
                f"About {self.automated:.0%} of rows are answered, and the rest deferred. "
                f"With {CONFIDENCE:.0%} confidence, at most {limit} of those answers are {wrong}."
                + self._worse_classes()
            )
        if self.per_class and (rows := self.by_class["rows"]).min() < 2 * needed:
            return (
                f"The class {listed([rows.idxmin()])} has too few held-out rows, {rows.min():,}, to promise "
                f"at most {limit} {wrong}, so every row is deferred. Each needs about {2 * needed:,} or more."
            )
        if self.rows < needed:
            return (
                f"{self.rows:,} held-out rows are too few to promise at most {limit} {wrong}, "
                f"so every row is deferred. It takes at least {needed:,} with no error among them."
            )
        return (
            f"On {self.rows:,} held-out rows, no share of the answers is shown to be at most {limit} "
            f"{wrong}, so every row is deferred. {self._remedy()}"
        )

    def figure(self) -> Any:
        """Draw the trade-off on the held-out rows, as a Matplotlib figure."""
        from uqhole.plots.decisions import trade_off  # slow to import

        return trade_off(self.curve, self.max_error, self.automated)
