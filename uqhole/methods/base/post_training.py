"""Methods that train one ordinary network, and then fit a posterior around it."""

from typing import Any

from torch import Tensor, nn

from uqhole.backbones.mlp import MLP
from uqhole.methods.base.gradient import Method


class PostTrainingMethod(Method):
    """Trains one network, and fits a posterior around it.

    Args:
        samples: The number of draws from it.
    """

    def __init__(self, samples: int = 30, **shared: Any):
        super().__init__(**shared)
        self.samples = samples

    def create(self) -> None:
        self.require_at_least(1, "samples")
        self.network = self.new_network()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.network(x)[None], y)

    def baseline(self, x: Tensor) -> Tensor:
        return self.network(x)

    def input_layer(self) -> nn.Module | None:
        return self.network.layers[0] if type(self.network) is MLP else None
