"""A mean-field Bayesian neural network (Blundell et al., 2015)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from uqhole.errors import require
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.posteriors.variational import GaussianDraw
from uqhole.studies.bo.entries import check_whole, is_number
from uqhole.studies.bo.surrogates.networks import NeuralSurrogate

INITIAL_STD = 0.01


class BayesianNetwork(NeuralSurrogate):
    """A mean-field network that is trained on the ELBO, with one learnt noise level.

    Args:
        samples: The number of weight draws when predicting.
        hidden: The width of each hidden layer.
        prior_std: The prior's standard deviation is this over √fan_in, in each layer.
        rate: Adam's learning rate.
        epochs: Of the first fit.
        epochs_per_point: Of a later fit, for each new point. With null, every fit starts afresh.
    """

    def __init__(
        self,
        samples: int = 32,
        hidden: Sequence[int] = (10,),
        prior_std: float = 1.0,
        rate: float = 0.02,
        epochs: int = 500,
        epochs_per_point: int | None = 50,
    ) -> None:
        super().__init__(hidden, rate, epochs, epochs_per_point)
        check_whole(samples, 2, "samples")
        require(is_number(prior_std) and prior_std > 0, f"prior_std must be positive, not {prior_std!r}.")
        self.samples, self.prior_std = samples, prior_std

    def _create(self, dim: int, copies: int) -> torch.optim.Optimizer:
        self.networks, self.likelihood = self._stack(dim, copies), Gaussian((0, 1), levels=copies)
        self.means = dict(self.networks.named_parameters())
        self.draws = {}
        for name, mean in self.means.items():
            fan_in = self.means[name.replace("bias", "weight")].shape[-1]
            self.draws[name] = GaussianDraw(mean, INITIAL_STD, self.prior_std / math.sqrt(fan_in))
        return self._adam(nn.ModuleList([self.networks, self.likelihood, *self.draws.values()]).parameters())

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        weights = {name: draw(self.means[name]) for name, draw in self.draws.items()}
        outputs = functional_call(self.networks, weights, (x, False), tie_weights=False)
        kl = sum(draw.kl(self.means[name]) for name, draw in self.draws.items())
        return self.likelihood.nll(outputs, y).sum() + kl / self.size

    def _settle(self, x: Tensor, y: Tensor) -> Tensor:
        # Drawn once, so that each sample is one function wherever it is asked.
        self.weights = {
            name: self.draws[name](mean.expand(self.samples, *mean.shape)).flatten(0, 1)
            for name, mean in self.means.items()
        }
        return self.likelihood.export(x.new_zeros(len(x), 1, 1))[:, 0, 1]

    def _sample(self, x: Tensor) -> Tensor:
        return functional_call(self.networks, self.weights, x).view(self.samples, -1, len(x))
