"""A deep ensemble (Lakshminarayanan et al., 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from uqhole.errors import require
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.studies.bo.entries import check_whole, is_number
from uqhole.studies.bo.surrogates.networks import NeuralSurrogate


class EnsembleSurrogate(NeuralSurrogate):
    """An ensemble trained on squared error, whose noise is the RMS training residual.

    Args:
        members: The number of networks.
        hidden: The width of each hidden layer.
        rate: Adam's learning rate.
        weight_decay: Adam's, against the mean squared error.
        epochs: Of the first fit.
        epochs_per_point: Of a later fit, for each new point. With null, every fit starts afresh.
    """

    def __init__(
        self,
        members: int = 10,
        hidden: Sequence[int] = (50, 10),
        rate: float = 0.01,
        weight_decay: float = 0.001,
        epochs: int = 500,
        epochs_per_point: int | None = 50,
    ) -> None:
        super().__init__(hidden, rate, epochs, epochs_per_point)
        check_whole(members, 2, "members")
        require(
            is_number(weight_decay) and weight_decay >= 0,
            f"weight_decay must be 0 or more, not {weight_decay!r}.",
        )
        self.members, self.weight_decay = members, weight_decay

    def _create(self, dim: int, copies: int) -> torch.optim.Optimizer:
        self.copies, self.networks = copies, self._stack(dim, self.members * copies)
        # With σ held at 1, the NLL is half the squared error. A learnt σ would shrink, and undo the decay.
        self.likelihood = Gaussian((0, 1), levels=1).requires_grad_(False)
        return self._adam(self.networks.parameters(), self.weight_decay / 2)

    def _outputs(self, x: Tensor) -> Tensor:
        if self.copies == 1:
            return self.networks(x[0])
        return self.networks(x.repeat(self.members, 1, 1), shared=False)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self._outputs(x), y.repeat(self.members, 1)).sum()

    def _settle(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._outputs(x).view(self.members, *y.shape) - y).square().mean((0, 2)).sqrt()

    def _sample(self, x: Tensor) -> Tensor:
        return self.networks(x).view(self.members, self.copies, -1)
