"""BatchEnsemble (Wen, Tran and Ba, 2020)."""

from typing import Any

import torch
from torch import Tensor, nn

from uqhole.errors import UserError
from uqhole.methods.base.gradient import Method
from uqhole.model.capabilities import Capabilities


class RankOne(nn.Module):
    """Gives member k of a layer the weights W ∘ s_k r_kᵀ and a bias. Its rows come a member at a time."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, members: int) -> None:
        super().__init__()
        outputs, inputs, *kernel = layer.weight.shape
        inputs, ones = inputs * getattr(layer, "groups", 1), [1] * len(kernel)
        self.r = nn.Parameter(torch.randn(members, 1, inputs, *ones).sign())
        self.s = nn.Parameter(torch.randn(members, 1, outputs, *ones).sign())
        self.bias = None if layer.bias is None else nn.Parameter(torch.zeros_like(self.s))
        self.layer, layer.bias = layer, None

    def forward(self, x: Tensor) -> Tensor:
        members = len(self.r)
        sums = self.layer((x.unflatten(0, (members, -1)) * self.r).flatten(0, 1)).unflatten(0, (members, -1))
        return (sums * self.s if self.bias is None else torch.addcmul(self.bias, sums, self.s)).flatten(0, 1)


class BatchEnsemble(Method):
    """Shares each layer's weights between the members, each of which scales its inputs and outputs.

    Every member sees every example. It takes the built-in backbones, and any other whose layers are
    ``nn.Conv2d``, or ``nn.Linear`` on one vector an example.

    Args:
        members: The number of networks.
    """

    capabilities = Capabilities(weights="refused", takes_trees=False)

    def __init__(self, members: int = 4, **shared: Any):
        super().__init__(**shared)
        self.members = members

    def create(self) -> None:
        self.require_at_least(1, "members")
        self.network, self.noise_levels = self.new_network(), self.members
        layers = [
            (n, m) for n, m in self.network.named_modules() if n and isinstance(m, nn.Linear | nn.Conv2d)
        ]
        for name, layer in layers:
            parent, _, own = name.rpartition(".")
            setattr(self.network.get_submodule(parent), own, RankOne(layer, self.members))
        try:
            with torch.no_grad():
                self.eval().sample(self.description.blank())
        except (RuntimeError, AttributeError) as error:
            raise UserError(
                f"BatchEnsemble cannot share this backbone's layers: {error}. Use DeepEnsemble."
            ) from error
        finally:
            self.train()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.sample(x), y)

    def sample(self, x: Tensor) -> Tensor:
        return self.network(torch.cat([x] * self.members)).unflatten(0, (self.members, -1))
