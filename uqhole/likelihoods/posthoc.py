"""Temperature scaling (Guo et al., 2017) and split conformal prediction (Papadopoulos et al., 2002).

Both work on samples as ``samples.npz`` holds them: logits [samples, examples, classes], or for regression
a mean and a standard deviation [samples, examples, 2].
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from torch import Tensor

from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.uncertainty import Scores

TEMPERATURES = (0.01, 100.0)
FEWEST_BEYOND = 5  # rows in each tail, for it to have a limit of its own


def conformal_rank(examples: int, coverage: float) -> int:
    """Return ⌈(n + 1) · coverage⌉, exactly. With a rank above n, no finite set has that coverage."""
    return math.ceil((examples + 1) * Fraction(f"{coverage:.12g}"))


def _limit(nonconformity: Tensor, coverage: float) -> float:
    values = nonconformity[~nonconformity.isnan()]
    rank = conformal_rank(len(values), coverage)
    return values.kthvalue(rank).values.item() if rank <= len(values) else math.inf


def _limits(nonconformity: Tensor, coverage: float) -> Any:
    """Find the limit of each element. None is below 0, so that an interval holds its prediction."""
    each = [max(_limit(column, coverage), 0.0) for column in nonconformity.reshape(len(nonconformity), -1).T]
    return each if nonconformity.dim() > 1 else each[0]


def _pooled_limits(nonconformity: Tensor, labels: Tensor, classes: int, coverage: float) -> list[float]:
    """Give each class with ample rows its own limit, and the scarce classes one between them.

    If those have too few rows even together, the limit of all rows holds for them, and as the least for the
    others. A new row counts towards its own class in each of these choices. They then treat all n + 1 rows
    alike, which keeps the coverage exact on average.
    """
    ample = math.ceil(2 / (1 - Fraction(f"{coverage:.12g}"))) - 1  # with fewer, the worst row is the limit
    counts = labels.bincount(minlength=classes)
    is_scarce = counts[labels] <= ample
    overall, shared = _limit(nonconformity, coverage), _limit(nonconformity[is_scarce], coverage)
    limits = [overall if shared == math.inf else shared] * classes
    for label in (counts >= ample).nonzero()[:, 0].tolist():
        own = _limit(nonconformity[labels == label], coverage)
        others = int((is_scarce & (labels != label)).sum())
        are_too_few = others > 0 and conformal_rank(others - 1, coverage) > others - 1
        limits[label] = max(own, overall) if are_too_few else own
    return limits


@dataclass(frozen=True)
class PostHoc:
    """Holds a temperature, and the conformal ``limit`` on nonconformity. None leaves either out.

    The ``task``'s likelihood says what both mean. ``limits`` has one for each class or each target.
    Where a quantity has ``lower_limits`` too, those hold below the prediction, and the others above it.
    """

    task: str
    temperature: float | None = None
    limit: float | None = None
    limits: list[float] | None = None
    lower_limits: float | list[float] | None = None
    coverage: float | None = None
    error_limit: dict[str, Any] | None = None
    """The fields of an ``ErrorLimit``."""
    is_pooled: bool = False
    """Whether the classes with few rows share one of the ``limits``."""
    recent: dict[str, Any] | None = None
    """The fields of a ``Recent``, if it was fitted again to rows that came after the validation rows."""

    def scaled(
        self, samples: Tensor, targets: Tensor | None = None, prediction: Tensor | None = None
    ) -> Scores:
        """Return the scores of the scaled prediction."""
        return LIKELIHOODS[self.task].tempered(samples, self.temperature or 1, targets, prediction)

    def with_temperature(self, samples: Tensor, targets: Tensor) -> "PostHoc":
        """Find the temperature that minimises these examples' NLL."""
        from scipy.optimize import minimize_scalar  # slow to import

        def nll(log_temperature: float) -> float:
            trial = PostHoc(self.task, math.exp(log_temperature))
            return trial.scaled(samples, targets)["nll"].mean().item()

        best = minimize_scalar(nll, bounds=tuple(map(math.log, TEMPERATURES)), method="bounded")
        return PostHoc(self.task, math.exp(best.x))

    def with_limit(self, samples: Tensor, targets: Tensor, coverage: float) -> "PostHoc":
        """Find the limit that covers a new example like these with a chance of at least ``coverage``."""
        likelihood, scaled = LIKELIHOODS[self.task], self.scaled(samples, targets)
        values, fitted, share = likelihood.nonconformity(scaled), replace(self, coverage=coverage), coverage
        if (
            likelihood.has_noise
            and (~values.isnan()).sum(0).min() * (1 - coverage) > 2 * FEWEST_BEYOND - 1e-3
        ):
            values, share = values * (scaled["label"] - scaled["prediction"]).sign(), (1 + coverage) / 2
            fitted = replace(fitted, lower_limits=_limits(-values, share))
        found = _limits(values, share)
        return replace(fitted, limits=found) if values.dim() > 1 else replace(fitted, limit=found)

    def with_limits(self, samples: Tensor, targets: Tensor, coverage: float) -> "PostHoc":
        """Find such a limit within each class (Vovk, 2012). One with too few examples is in every set."""
        values = LIKELIHOODS[self.task].nonconformity(self.scaled(samples, targets))
        limits = [_limit(values[targets == label], coverage) for label in range(samples.shape[-1])]
        return replace(self, limits=limits, coverage=coverage)

    def with_pooled_limits(self, samples: Tensor, targets: Tensor, coverage: float) -> "PostHoc":
        """Find a limit for each class that has enough examples, and one for the others together."""
        values = LIKELIHOODS[self.task].nonconformity(self.scaled(samples, targets))
        limits = _pooled_limits(values, targets, samples.shape[-1], coverage)
        return replace(self, limits=limits, coverage=coverage, is_pooled=True)

    def scores(self, samples: Tensor, targets: Tensor | None, prediction: Tensor | None = None) -> Scores:
        """Return each example's ``scaled_`` scores, and its conformal set or interval."""
        scaled = self.scaled(samples, targets, prediction)
        scores = {f"scaled_{name}": column for name, column in scaled.items()} if self.temperature else {}
        if self.limit is None and self.limits is None:
            return scores
        limit = scaled["total"].new_tensor(self.limit if self.limits is None else self.limits)
        found = LIKELIHOODS[self.task].conformal(scaled, limit)
        if self.lower_limits is not None:
            below = LIKELIHOODS[self.task].conformal(scaled, limit.new_tensor(self.lower_limits))
            found |= {name: ends for name, ends in below.items() if name.endswith("lower")}
            found["conformal_size"] = (found["conformal_size"] + below["conformal_size"]) / 2
            if "covered" in found:
                found["covered"] = found["covered"].where(
                    scaled["label"] > scaled["prediction"], below["covered"]
                )
        return scores | found
