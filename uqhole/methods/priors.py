"""Randomised prior functions (Osband, Aslanides and Cassirer, 2018)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.members import StackedMLP
from uqhole.backbones.mlp import MLP
from uqhole.core.batch import Batch
from uqhole.core.seeds import seeded
from uqhole.errors import require
from uqhole.methods.ensemble import DeepEnsemble
from uqhole.model.capabilities import Capabilities


class RandomisedPriorEnsemble(DeepEnsemble):
    """Adds to each trained member a random network that never trains: f_k(x) + β · p_k(x).

    Training cancels the priors near the data, and elsewhere they keep the members apart. Each is a
    He-initialised MLP whose size is independent of the backbone's, so every model has the same prior.

    Args:
        prior_weight: β.
        prior_hidden: The widths of a prior's hidden layers.
        centre_priors: Subtract the priors' mean over the members, to keep their noise out of the mean.
    """

    capabilities = Capabilities(weights="start", takes_trees=False, segments=False, plain_loss=True)

    def __init__(
        self,
        prior_weight: float = 3.0,
        prior_hidden: Sequence[int] = (256, 128),
        centre_priors: bool = True,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.prior_weight, self.prior_hidden, self.centre_priors = prior_weight, prior_hidden, centre_priors
        self._at_training_inputs: Tensor | None = None

    def create(self) -> None:
        self.require_at_least(0, "prior_weight")
        hidden = self.prior_hidden
        require(all(width > 0 for width in hidden), f"model.prior_hidden must be positive, not {hidden}.")
        super().create()
        priors = []
        for k in range(self.members):
            with seeded(self.seed, "prior", k):
                shape, outputs = self.description.shape, self.description.outputs
                priors.append(MLP(shape=shape, outputs=outputs, hidden=hidden, init="he"))
        self.priors = StackedMLP(priors).requires_grad_(False)

    def prior(self, x: Tensor) -> Tensor:
        """Compute β · p_k(x), as [members, batch, outputs]. A noise output has no prior."""
        values = self.prior_weight * self.priors(x)
        values = values - values.mean(0) if self.centre_priors else values
        return nn.functional.pad(values, (0, self.outputs - self.description.outputs))

    def sample(self, x: Tensor) -> Tensor:
        return self.networks(x) + self.prior(x)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        if self.shares_batches:
            return self._loss_beside(self.prior(x), x, y)
        prior = torch.stack([self.prior(batch)[member] for member, batch in enumerate(x)])
        return self._loss_beside(prior, x, y)

    def _loss_beside(self, prior: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.networks(x, self.shares_batches) + prior, y)

    def _on_train_start(self) -> None:
        super()._on_train_start()
        # Unless augmentation changes the inputs, one pass through the priors serves every epoch.
        training = self.training_set()
        self._at_training_inputs = None
        if self.capabilities.plain_loss and training.constant_rows:
            priors = [self.prior(x.to(self.device).to(self.dtype)) for x, _ in training.in_order()]
            self._at_training_inputs = torch.cat(priors, dim=1)

    def batch_loss(self, batch: Batch) -> Tensor:
        if self._at_training_inputs is None:
            return self.loss(batch.x, batch.y)
        members = torch.arange(self.members, device=self.device)[:, None]
        return self._loss_beside(self._at_training_inputs[members, batch.rows], batch.x, batch.y)
