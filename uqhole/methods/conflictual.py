"""The conflictual loss (Fellaji, Pennerath, Conan-Guez and Couceiro, 2024)."""

import math
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import notify
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.model.capabilities import Capabilities

USUAL_MEMBERS, MOST_MEMBERS = 10, 30


class ConflictualEnsemble(DeepEnsemble):
    """Trains members that each favour one class, so they disagree where data does not object.

    Of C classes, member k favours c = k mod C, and its loss is NLL − λ · mean log p(c | x).

    Args:
        conflict: λ.
        members: The number of networks. By default the least multiple of C from 10 on, for up to 30 classes.
    """

    capabilities = Capabilities(regresses=False, segments=False, plain_loss=True)
    training_options = (*DeepEnsemble.training_options, "conflict")

    def __init__(self, conflict: float = 0.05, members: int | None = None, **shared: Any):
        super().__init__(USUAL_MEMBERS if members is None else members, **shared)
        self.conflict, self._evens_out = conflict, members is None

    def create(self) -> None:
        self.require_at_least(0, "conflict")
        if self._evens_out and self.outputs <= MOST_MEMBERS:
            self.members = math.ceil(USUAL_MEMBERS / self.outputs) * self.outputs
        super().create()
        if spare := self.members % self.outputs:
            notify(
                f"{self.members} members cannot favour {self.outputs} classes evenly, so the mean "
                f"is pulled towards the first {spare}. Make model.members a multiple of {self.outputs}."
            )

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        logits = self.networks(x, self.shares_batches)
        favoured = torch.arange(self.members, device=y.device)[:, None] % self.outputs
        return self.likelihood.nll(logits, y) + self.conflict * self.likelihood.nll(logits, favoured)
