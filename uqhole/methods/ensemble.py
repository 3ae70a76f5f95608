"""Deep ensembles (Lakshminarayanan et al., 2017)."""

from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor, nn

from uqhole.backbones.features import features_and_outputs
from uqhole.backbones.members import Members, StackedMLP
from uqhole.backbones.mlp import MLP
from uqhole.core.batch import BatchPlan
from uqhole.core.inputs import Inputs
from uqhole.methods.base.gradient import Method
from uqhole.methods.base.optimisers import is_elementwise
from uqhole.model.capabilities import Capabilities

_OUTPUTS = ("sample", "sampled", "baseline")  # by which a subclass gives other outputs than its members'


class DeepEnsemble(Method):
    """Trains independent networks, each of which gives a sample.

    One optimiser steps on the sum of their losses, so each ends where it would have ended alone.

    Args:
        members: The number of networks.
        own_order: Give each member a batch order of its own.
        bootstrap: Train each member on its own resample of the training set, drawn with replacement.
    """

    capabilities = Capabilities(plain_loss=True)
    training_options: ClassVar[tuple[str, ...]] = ("own_order", "bootstrap")

    def __init__(self, members: int = 10, own_order: bool = False, bootstrap: bool = False, **shared: Any):
        super().__init__(**shared)
        self.members = members
        self.bootstrap = bootstrap
        self.shares_batches = not (own_order or bootstrap)

    def create(self) -> None:
        self.require_at_least(1, "members")
        self.networks = self._together([self.new_network(k) for k in range(self.members)])

    def _together(self, networks: list[nn.Module]) -> StackedMLP | Members:
        stackable = type(networks[0]) is MLP and is_elementwise(self.optimizer)
        return StackedMLP(networks) if stackable else Members(networks)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.networks(x, self.shares_batches), y)

    def sample(self, x: Tensor) -> Tensor:
        return self.networks(x)

    def last_layer_inputs(self, x: Inputs) -> tuple[Tensor, Tensor] | None:
        is_plain = all(getattr(type(self), name) is getattr(DeepEnsemble, name) for name in _OUTPUTS)
        return self._of_last_member(x) if is_plain else super().last_layer_inputs(x)

    def _of_last_member(self, x: Inputs) -> tuple[Tensor, Tensor] | None:
        return None if self.description.elements else features_and_outputs(self.networks, x)

    def batch_plan(self) -> BatchPlan:
        members = None if self.shares_batches else self.members
        return replace(super().batch_plan(), members=members, bootstrap=self.bootstrap)

    def clip_norm(self, limit: float) -> None:
        self.networks.clip_norm(limit)
        for noise_level in self.likelihood.parameters():
            nn.utils.clip_grad_norm_(noise_level, limit)

    def input_layer(self) -> nn.Module | None:
        if isinstance(self.networks, StackedMLP):
            return self.networks.layers[0]
        return None
