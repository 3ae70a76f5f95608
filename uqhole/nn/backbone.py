"""What a backbone is, and how one is built for a data set."""

from typing import Protocol

import torch
from torch import Tensor, nn

from uqhole.errors import UserError, require


class Backbone(Protocol):
    """Builds a fresh network from inputs [batch, *shape] to [batch, outputs]."""

    def __call__(self, *, shape: tuple[int, ...], outputs: int) -> nn.Module: ...


class SplitNetwork(nn.Module):
    """A network cut at its first dropout, so that many passes can share the ``trunk``."""

    def trunk(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def head(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.trunk(x))


def build_network(backbone: Backbone, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """A fresh network, tried on a blank batch so that a misfit shows before training does."""
    try:
        network = backbone(shape=shape, outputs=outputs)
    except TypeError as error:
        raise UserError(
            f"model.backbone cannot be built: {error}. Its constructor must take `shape` and `outputs`."
        ) from error
    name = type(network).__name__
    try:
        with torch.no_grad():
            logits = network.eval()(torch.zeros(2, *shape))
    except RuntimeError as error:
        raise UserError(
            f"The backbone {name} does not fit inputs of shape {list(shape)}: {error}. "
            "Size its layers from its `shape` argument."
        ) from error
    found = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
    require(
        found == [2, outputs],
        f"The backbone {name} turned 2 examples into {found}, not a tensor of shape [2, {outputs}]. "
        "Size its last layer from its `outputs` argument.",
    )
    return network.train()
