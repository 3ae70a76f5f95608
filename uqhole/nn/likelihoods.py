"""Likelihoods turn a method's samples into a loss and into uncertainty."""

from typing import Protocol

from torch import Tensor, nn

from uqhole.metrics.summaries import summarise_classification
from uqhole.metrics.uncertainty import Scores, classification_scores


class Likelihood(Protocol):
    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each network's mean negative log-likelihood: [networks, batch, outputs] → [networks].

        ``targets`` is [batch], or [networks, batch].
        """

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        """Each example's prediction and uncertainties, from [samples, batch, outputs]."""

    def summarise(self, scores: Scores) -> dict[str, Tensor]:
        """The metrics of a labelled set."""


class Categorical:
    """The outputs are logits, and the targets are class indices."""

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        each = nn.functional.cross_entropy(outputs.mT, targets.expand(outputs.shape[:2]), reduction="none")
        return each.mean(1)

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        return classification_scores(samples, targets)

    def summarise(self, scores: Scores) -> dict[str, Tensor]:
        return summarise_classification(scores)
