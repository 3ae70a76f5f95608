"""The small interface by which a method says what its outputs mean."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Likelihood(nn.Module, ABC):
    """Says what a method's outputs mean. Set one as ``self.likelihood`` in ``create``.

    Metrics, calibration and conformal limits all follow from ``predictive`` and ``epistemic``. Quantities are
    standardised here, and uqhole converts the results to the user's units.
    """

    @abstractmethod
    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return each network's mean loss [networks], of outputs [networks, batch, any] for targets."""

    @abstractmethod
    def predictive(self, samples: Tensor) -> Tensor:
        """Turn samples [samples, batch, any] into logits [samples, batch, classes].

        For a quantity, return [samples, batch, 2]: the mean, and the standard deviation of the noise.
        """

    def epistemic(self, samples: Tensor) -> Tensor | None:
        """Return any closed form [batch] of the epistemic uncertainty, in the place of the samples' spread.

        For classes that is the mutual information in nats, and for a quantity the variance of its mean.
        """
        return None
