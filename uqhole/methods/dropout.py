"""MC-Dropout (Gal and Ghahramani, 2016)."""

from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import SplitNetwork
from uqhole.backbones.dropout import DropoutSite
from uqhole.backbones.mlp import MLP
from uqhole.backbones.modes import dropout_on, thaw_dropout
from uqhole.errors import require
from uqhole.methods.base.gradient import Method
from uqhole.model.capabilities import Capabilities


class MCDropout(Method):
    """Trains one network with dropout, and samples by leaving the dropout on.

    Args:
        samples: The number of passes.
        dropout: The rate in the built-in backbones. A user's module brings its own dropout.
    """

    capabilities = Capabilities(plain_loss=True)

    def __init__(self, samples: int = 30, dropout: float = 0.5, **shared: Any):
        super().__init__(**shared)
        self.samples = samples
        self.dropout = dropout

    def create(self) -> None:
        self.require_at_least(1, "samples")
        require(0 < self.dropout < 1, f"model.dropout must be above 0 and below 1, not {self.dropout}.")
        self.network = self.new_network()
        for module in self.network.modules():
            if isinstance(module, DropoutSite):
                module.rate = self.dropout
        if not self._draws_random_numbers():  # from_pretrained leaves a model in evaluation mode
            thaw_dropout(self.network)
        require(
            self._draws_random_numbers(),
            f"Every pass through {type(self.network).__name__} would be identical, because it applies no "
            "dropout. Give an MLP a hidden layer; give your own module nn.Dropout with a rate above 0.",
        )

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.network(x)[None], y)

    def sample(self, x: Tensor) -> Tensor:
        network = self.network
        with dropout_on(network):
            if isinstance(network, SplitNetwork) and type(network).forward is SplitNetwork.forward:
                features = network.trunk(x)
                return torch.stack([network.head(features) for _ in range(self.samples)])
            return torch.stack([network(x) for _ in range(self.samples)])

    def baseline(self, x: Tensor) -> Tensor:
        return self.network(x)

    def input_layer(self) -> nn.Module | None:
        return self.network.layers[0] if type(self.network) is MLP else None

    def _draws_random_numbers(self) -> bool:
        # Comparing outputs would wrongly refuse a network whose last layer starts at zero.
        before = torch.get_rng_state()
        with torch.no_grad(), dropout_on(self.network):
            self.network(self.description.blank())
        return not torch.equal(before, torch.get_rng_state())
