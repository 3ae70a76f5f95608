"""Ensembles of ensembles (Kirsch, 2025)."""

import math
from dataclasses import replace
from typing import Any

from torch import Tensor

from uqhole.core.batch import BatchPlan
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.model.capabilities import Capabilities


class EnsembleOfEnsembles(DeepEnsemble):
    """Takes the mean prediction of several independent networks for each member.

    It is no remedy: it makes the collapse on purpose, to compare with that of wide networks.

    Args:
        group: The number of networks in a member.
    """

    capabilities = Capabilities(regresses=False, segments=False, weights="refused", plain_loss=True)

    def __init__(self, group: int = 4, **shared: Any):
        super().__init__(**shared)
        self.group = group

    def create(self) -> None:
        self.require_at_least(1, "members", "group")
        self.networks = self._together([self.new_network(k) for k in range(self.members * self.group)])

    def sample(self, x: Tensor) -> Tensor:
        log_probabilities = self.networks(x).log_softmax(-1).unflatten(0, (self.members, self.group))
        return log_probabilities.logsumexp(1) - math.log(self.group)

    def batch_plan(self) -> BatchPlan:
        return replace(super().batch_plan(), members=None if self.shares_batches else self.network_count)
