"""One plain network."""

from torch import Tensor

from uqhole.methods.base.gradient import Method


class Deterministic(Method):
    """Trains one network, which has no epistemic uncertainty. It is the baseline that others must beat."""

    def create(self) -> None:
        self.network = self.new_network()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.sample(x), y)

    def sample(self, x: Tensor) -> Tensor:
        return self.network(x)[None]
