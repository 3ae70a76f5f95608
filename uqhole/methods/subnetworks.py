"""Extracting an ensemble from one wide MLP, after Kirsch (2025)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.mlp import MLP
from uqhole.core.batch import Pairs
from uqhole.core.seeds import generator
from uqhole.errors import require
from uqhole.methods.base.post_training import PostTrainingMethod
from uqhole.model.capabilities import Capabilities

BATCH_SIZE = 128
LEARNING_RATE = 0.05


class SubnetworkEnsemble(PostTrainingMethod):
    """Samples shares of a trained MLP's hidden units, and scales them up as dropout does.

    Each has a score for every unit, and keeps the highest. With the weights frozen, Adam moves the
    scores, straight through that choice, to minimise mean NLL − diversity · I(unit is kept; sample).

    Args:
        samples: The number of sub-networks.
        keep: The share of each hidden layer that one keeps.
        diversity: The reward for keeping different units.
        mask_steps: The steps that the scores take. With 0 the sub-networks are random.
    """

    masks: Tensor

    capabilities = Capabilities(weights="kept", takes_trees=False, segments=False, plain_loss=True)
    posterior_options = ("keep", "diversity", "mask_steps")

    def __init__(
        self,
        samples: int = 10,
        keep: float = 0.25,
        diversity: float = 1.0,
        mask_steps: int = 200,
        **shared: Any,
    ):
        super().__init__(samples, **shared)
        self.keep, self.diversity, self.mask_steps = keep, diversity, mask_steps

    def create(self) -> None:
        require(0 < self.keep <= 1, f"model.keep must be above 0 and at most 1, not {self.keep}.")
        self.require_at_least(0, "diversity", "mask_steps")
        super().create()
        require(
            type(self.network) is MLP and len(self._layers) > 1,
            "SubnetworkEnsemble needs the backbone MLP, with a hidden layer.",
        )
        self.widths = [layer.out_features for layer in self._layers[:-1]]
        self.register_buffer("masks", torch.ones(self.samples, sum(self.widths)))

    @property
    def _layers(self) -> Any:
        return self.network.layers

    def _masked(self, hidden: Tensor, masks: Tensor) -> Tensor:
        """Compute the samples from the first hidden layer [batch, units] and masks [samples, all units]."""
        for depth, mask in enumerate(masks[:, None].split(self.widths, dim=-1), start=1):
            layer = self._layers[depth]
            hidden = (hidden.relu() * mask) @ layer.weight.detach().T + layer.bias.detach()
        return hidden

    def sample(self, x: Tensor) -> Tensor:
        return self._masked(self._layers[0](x.flatten(1)), self.masks)

    def _choose(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return the masks, and each unit's soft chance of being kept, which their gradient follows."""
        masks, chances = [], []
        for layer in scores.split(self.widths, dim=1):
            best = layer.detach().topk(math.ceil(self.keep * layer.shape[1]))
            chosen = torch.zeros_like(layer).scatter_(1, best.indices, 1)
            chance = (layer - best.values[:, -1:]).sigmoid()
            masks.append((chosen + (chance - chance.detach())) / chosen.mean())
            chances.append(chance)
        return torch.cat(masks, dim=1), torch.cat(chances, dim=1)

    def after_fit(self, training_set: Pairs) -> None:
        chunks = [(self._layers[0](x.flatten(1)), y) for x, y in training_set]
        hidden, targets = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        random = generator(self.seed, "masks")
        scores = nn.Parameter(torch.randn(self.masks.shape, generator=random).to(self.masks))
        optimiser = torch.optim.Adam([scores], LEARNING_RATE)
        with torch.enable_grad():
            for _ in range(self.mask_steps):
                rows = torch.randperm(len(hidden), generator=random)[:BATCH_SIZE]
                masks, chances = self._choose(scores)
                nll = self.likelihood.nll(self._masked(hidden[rows], masks), targets[rows])
                optimiser.zero_grad()
                (nll.mean() - self.diversity * mask_information(chances)).backward(inputs=[scores])
                optimiser.step()
        self.masks.copy_(self._choose(scores)[0])


def mask_information(chances: Tensor) -> Tensor:
    """Average H(mean_s p_s) − mean_s H(p_s) over the units, for chances p [samples, units]."""

    def entropy(p: Tensor) -> Tensor:
        return torch.special.entr(p) + torch.special.entr(1 - p)

    chances = chances.clamp(1e-6, 1 - 1e-6)
    return (entropy(chances.mean(0)) - entropy(chances).mean(0)).mean()
