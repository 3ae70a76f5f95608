"""Packed ensembles (Laurent et al., 2023)."""

from typing import Any

from torch import nn

from uqhole.methods.ensemble import DeepEnsemble
from uqhole.model.capabilities import Capabilities


class PackedEnsemble(DeepEnsemble):
    """Cuts a network that is α times as wide as the backbone into independent members.

    That is the paper's grouped network with γ = 1. With α² = ``members`` it has about the parameters of one
    backbone. It takes the built-in backbones, which can be made narrower.

    Args:
        members: The number of networks, M.
        alpha: α. Each member has α / M of the backbone's width.
    """

    capabilities = Capabilities(weights="refused", takes_trees=False, plain_loss=True)

    def __init__(self, members: int = 4, alpha: float = 2.0, **shared: Any):
        super().__init__(members, **shared)
        self.alpha = alpha

    def new_network(self, index: int = 0, outputs: int | None = None, width: float = 1.0) -> nn.Module:
        self.require_positive("alpha")
        return super().new_network(index, outputs, width * self.alpha / self.members)
