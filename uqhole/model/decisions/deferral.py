"""Which rows to hand to a person, so that few of the others are wrong.

It is Learn then Test (Angelopoulos et al., 2021): each threshold on the chance of error is a hypothesis, with
an exact binomial test on held-out rows.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr

from uqhole.errors import require

CONFIDENCE = 0.9
STEPS = 100
STARTS = (0.3, 0.55, 0.8)  # as shares of the rows; the first start is the fewest rows that could pass


def _counts(first: int, last: int) -> list[int]:
    return np.unique(np.linspace(first, last, STEPS).round().astype(int)).tolist() if last else []


@dataclass(frozen=True)
class ErrorLimit:
    """Promises with 90% confidence that at most ``max_error`` of the answers not deferred are wrong.

    Attributes:
        max_error: The share that may be wrong.
        tolerance: How far off a quantity must be to count as wrong, or a list for several.
        threshold: The chance of error above which a row is deferred. It is −1 if all are.
        automated: The share of the held-out rows that were not deferred.
        rows: How many were held out.
        curve: The trade-off on those rows: shares that are answered, each with the share of those that is
            wrong.
    """

    max_error: float
    tolerance: Any
    threshold: float
    automated: float
    rows: int
    curve: list[list[float]]

    @staticmethod
    def check(
        max_error: float, tolerance: Any, has_classes: bool, count: int = 1, called: str = "error_tolerance"
    ) -> None:
        """Refuse a limit or a tolerance that does not suit a model of classes, or of ``count`` quantities."""
        require(
            0 < max_error < 1, f"max_error is a share above 0 and below 1, such as 0.02, not {max_error}."
        )
        if has_classes:
            return require(tolerance is None, f"{called} is for a quantity. Leave it out.")
        each = np.asarray(tolerance)
        return require(
            each.dtype.kind in "fiu"
            and (not each.ndim or (each.shape == (count,) and count > 1))
            and ((each > 0) & np.isfinite(each)).all(),
            f"For a quantity, max_error needs {called}: how far off an answer must be to be wrong."
            + f" Give one number, or one for each of the {count} targets." * (count > 1),
        )

    @classmethod
    def fit(
        cls,
        chance: np.ndarray,
        wrong: np.ndarray,
        flagged: np.ndarray,
        max_error: float,
        tolerance: Any = None,
    ) -> "ErrorLimit":
        """Fit to each held-out row's ``chance`` of error, and whether it is ``wrong`` and ``flagged``.

        The thresholds are tested in turn, from the strictest. Each that passes hands its share of the doubt
        to the next, and four start with a share of their own, so that one early error does not end the search
        (the fallback procedure of Wiens, 2003).
        """
        order = np.argsort(chance[~flagged], kind="stable")
        chances, errors = chance[~flagged][order], wrong[~flagged][order].cumsum()
        share = (1 - CONFIDENCE) / (len(STARTS) + 1)
        # Where each test would pass with an error or two to spare, or else with all the rows.
        first = min(math.ceil(6 / max_error), len(order))
        starts = [first, *(max(part * len(order), first) for part in STARTS)]
        doubt, best = 0.0, 0
        for count in _counts(first, len(order)):
            while starts and count >= starts[0]:
                doubt, starts = doubt + share, starts[1:]
            count = int(np.searchsorted(chances, chances[count - 1], "right"))  # ties go together
            passes = bdtr(errors[count - 1], count, max_error) <= doubt
            doubt, best = doubt * passes, count if passes else best
        shown = _counts(min(10, len(order)), len(order))
        curve = [[float(count / len(chance)), float(errors[count - 1] / count)] for count in shown]
        threshold = float(chances[best - 1]) if best else -1.0
        return cls(max_error, tolerance, threshold, best / len(chance), len(chance), curve)

    def defers(self, chance: np.ndarray, flagged: np.ndarray) -> np.ndarray:
        return flagged | ~(chance <= self.threshold)

    def __str__(self) -> str:
        amounts = " or ".join(f"{own:g}" for own in np.ravel(self.tolerance or []))
        wrong = f"off by more than {amounts}" if amounts else "wrong"
        limit = f"{100 * self.max_error:.3g}%"
        needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-self.max_error) / 0.95)
        if self.automated:
            return (
                f"About {self.automated:.0%} of rows are answered, and the rest deferred. "
                f"With {CONFIDENCE:.0%} confidence, at most {limit} of those answers are {wrong}."
            )
        if self.rows < needed:
            return (
                f"{self.rows:,} held-out rows are too few to promise at most {limit} {wrong}, "
                f"so every row is deferred. It takes at least {needed:,} with no error among them."
            )
        return (
            f"On {self.rows:,} held-out rows, no share of the answers is shown to be at most {limit} "
            f"{wrong}, so every row is deferred. Raise max_error, or hold out more rows."
        )

    def figure(self) -> Any:
        """Draw the trade-off on the held-out rows, as a Matplotlib figure."""
        from uqhole.plots.decisions import trade_off  # slow to import

        return trade_off(self.curve, self.max_error, self.automated)
