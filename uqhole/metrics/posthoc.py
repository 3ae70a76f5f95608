"""Temperature scaling (Guo et al., 2017) and split conformal prediction (Papadopoulos et al., 2002).

Both work on samples as ``samples.npz`` holds them: logits [samples, examples, classes], or for regression
a mean and a standard deviation [samples, examples, 2].
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from uqhole.metrics.uncertainty import Scores, classification_scores, in_float64, regression_scores

TEMPERATURES = (0.01, 100.0)


def conformal_rank(examples: int, coverage: float) -> int:
    """⌈(n + 1) · coverage⌉, exactly. With a rank above n, no finite set has that coverage."""
    return math.ceil((examples + 1) * Fraction(str(coverage)))


def _log_mean(logits: Tensor) -> Tensor:
    return in_float64(logits).log_softmax(-1).logsumexp(0) - math.log(len(logits))


@dataclass(frozen=True)
class PostHoc:
    """A temperature, and the conformal ``limit`` on an answer's nonconformity. None leaves either out.

    The temperature divides the logarithm of the mean prediction, so no prediction changes. In regression
    it stretches the predictive distribution about its mean. Nonconformity is taken after that:
    −log p(class), or |y − mean| / standard deviation. ``limits`` has one for each class, in its place.
    """

    regression: bool
    temperature: float | None = None
    limit: float | None = None
    limits: list[float] | None = None

    def scaled(self, samples: Tensor, targets: Tensor | None = None) -> Scores:
        """The scores of the scaled prediction."""
        temperature = self.temperature or 1
        if not self.regression:
            return classification_scores(_log_mean(samples)[None] / temperature, targets)
        means, stds = samples.unbind(-1)
        return regression_scores(means.mean(0).lerp(means, temperature), temperature * stds, targets)

    def with_temperature(self, samples: Tensor, targets: Tensor) -> "PostHoc":
        """The temperature that minimises these examples' NLL."""
        from scipy.optimize import minimize_scalar  # slow to import

        def nll(log_temperature: float) -> float:
            trial = PostHoc(self.regression, math.exp(log_temperature))
            return trial.scaled(samples, targets)["nll"].mean().item()

        best = minimize_scalar(nll, bounds=tuple(map(math.log, TEMPERATURES)), method="bounded")
        return PostHoc(self.regression, math.exp(best.x))

    def with_limit(self, samples: Tensor, targets: Tensor, coverage: float) -> "PostHoc":
        """The limit that covers a new example like these with a probability of at least ``coverage``."""
        limit = self._nonconformity(self.scaled(samples, targets)).kthvalue(
            conformal_rank(len(targets), coverage)
        )
        return PostHoc(self.regression, self.temperature, limit.values.item())

    def with_limits(self, samples: Tensor, targets: Tensor, coverage: float) -> "PostHoc":
        """The same within each class (Vovk, 2012). One with too few examples is in every set."""
        nonconformity = self._nonconformity(self.scaled(samples, targets))
        limits = []
        for own in (nonconformity[targets == label] for label in range(samples.shape[-1])):
            rank = conformal_rank(len(own), coverage)
            limits.append(own.kthvalue(rank).values.item() if rank <= len(own) else math.inf)
        return PostHoc(self.regression, self.temperature, limits=limits)

    def _nonconformity(self, scaled: Scores) -> Tensor:
        return scaled["error"] / scaled["total"].sqrt() if self.regression else scaled["nll"]

    def scores(self, samples: Tensor, targets: Tensor | None, prediction: Tensor | None = None) -> Scores:
        """Each example's ``scaled_`` scores, and its conformal set or interval.

        A set is a mask ``conformal_set`` [examples, classes], and an interval has ``lower`` and ``upper``.
        Both have a ``conformal_size`` and, with targets, say whether they are ``covered``.
        A set always holds the ``prediction``, which class weights may have moved from the likeliest class.
        """
        scaled = self.scaled(samples, targets)
        if not self.regression and prediction is not None:
            scaled["prediction"] = prediction = prediction.to(scaled["total"].device)
            scaled["confidence"] = scaled["probabilities"].gather(-1, prediction[:, None])[:, 0]
            scaled |= {} if targets is None else {"correct": prediction == scaled["label"]}
        scores = {f"scaled_{name}": column for name, column in scaled.items()} if self.temperature else {}
        if self.limit is None and self.limits is None:
            return scores
        limit = scaled["total"].new_tensor(self.limits or self.limit)
        if self.regression:
            centre, reach = scaled["prediction"], limit * scaled["total"].sqrt()
            scores |= {"lower": centre - reach, "upper": centre + reach, "conformal_size": 2 * reach}
        else:
            inside = -torch.log_softmax(_log_mean(samples) / (self.temperature or 1), -1) <= limit
            inside.scatter_(-1, scaled["prediction"][:, None], True)
            scores |= {"conformal_set": inside, "conformal_size": inside.sum(-1).double()}
        if targets is None:
            return scores
        if self.regression:
            return scores | {"covered": self._nonconformity(scaled) <= limit}
        return scores | {"covered": inside.gather(-1, scaled["label"][:, None])[:, 0]}
