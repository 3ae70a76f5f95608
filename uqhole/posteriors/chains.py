"""Several copies of one network as stacked weights, each under the prior that is the same at every width."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.backbone import trial_outputs
from uqhole.backbones.mlp import MLP
from uqhole.backbones.modes import evaluating
from uqhole.backbones.products import product
from uqhole.backbones.swapping import swapped
from uqhole.errors import listed, require
from uqhole.posteriors.prior import Prior

_LAYERS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


@dataclass(frozen=True)
class Block:
    """Describes one weight or bias of the network, with its standard deviation under the prior."""

    name: str
    shape: torch.Size
    std: float


class Chains:
    """Runs the network on weights that are given as a tensor [chains, *shape] for each of ``blocks``.

    An MLP with more inputs than training ``examples`` takes its inputs in the span of those: see ``in_span``.
    """

    def __init__(self, network: nn.Module, shape: tuple[int, ...], prior: Prior, examples: int) -> None:
        self.network, self.stacks = network, type(network) is MLP
        require(
            not getattr(network, "fine_tunes", False),
            "LangevinEnsemble starts from its prior, which would throw the pretrained weights away. "
            "Set model.backbone.frozen to true, or use ResidualGP.",
        )
        layers = _layers_in_order(network, shape)
        self.blocks, names = [], {id(values): name for name, values in network.named_parameters()}
        for index, layer in enumerate(layers.values()):
            stds = prior.stds(layer.weight[0].numel(), first=not index, last=index == len(layers) - 1)
            for values, std in zip(layer.parameters(), stds, strict=False):
                if values.requires_grad and id(values) in names:  # a tied weight comes once
                    self.blocks.append(Block(names.pop(id(values)), values.shape, std))
        sampled, kind = {block.name for block in self.blocks}, type(network).__name__
        others = [n for n, values in network.named_parameters() if values.requires_grad and n not in sampled]
        require(
            self.blocks and not others,
            f"LangevinEnsemble has a prior for linear and convolutional layers only, and {kind} trains "
            f"{listed(others, 3) or 'none'}. Remove or freeze the others, such as BatchNorm, "
            "or use ResidualGP.",
        )
        first = self.blocks[0]
        self.last = max(index for index, block in enumerate(self.blocks) if block.std)
        self.spans = self.stacks and examples + 1 < first.shape[1]
        if self.spans:
            self.blocks[0] = Block(first.name, torch.Size([first.shape[0], examples + 1]), first.std)

    @property
    def size(self) -> int:
        """Count the numbers in one chain."""
        return sum(block.shape.numel() for block in self.blocks)

    def split(self, flat: Tensor) -> list[Tensor]:
        """Split one vector that holds all the chains into a view of each block."""
        count = len(flat) // self.size
        parts = flat.split([count * block.shape.numel() for block in self.blocks])
        return [part.view(count, *block.shape) for part, block in zip(parts, self.blocks, strict=True)]

    def __call__(self, weights: Sequence[Tensor], x: Tensor) -> Tensor:
        """Compute the outputs [chains, batch, outputs]."""
        if not self.stacks:
            names, outputs = [block.name for block in self.blocks], []
            with evaluating(self.network):
                for chain in zip(*weights, strict=True):
                    with swapped(self.network, dict(zip(names, chain, strict=True))):
                        outputs.append(self.network(x))
            return torch.stack(outputs)
        x = product(weights[0].flatten(0, 1), x.flatten(1).T).unflatten(0, weights[0].shape[:2])
        for bias, weight in zip(weights[1::2], weights[2::2], strict=False):
            x = product(weight, (x + bias[..., None]).relu_())
        return (x + weights[-1][..., None]).mT


def in_span(x: Tensor, basis: Tensor) -> Tensor:
    """Express inputs in an orthonormal ``basis`` of the training inputs, plus the length of the rest.

    The data says nothing of the weights on that rest, so they keep their prior. It then adds the same
    Gaussian to a unit's sum as one weight on its length does, and each input's prediction is exact.
    """
    x = x.flatten(1)
    coordinates = product(x, basis)
    return torch.cat([coordinates, (x - product(coordinates, basis.T)).norm(dim=1, keepdim=True)], dim=1)


def _layers_in_order(network: nn.Module, shape: tuple[int, ...]) -> dict[str, Any]:
    called: dict[str, nn.Module] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, _, name=name: called.update({name: layer}))
        for name, layer in network.named_modules()
        if isinstance(layer, _LAYERS)
        and [*dict(layer.named_parameters())] in (["weight"], ["weight", "bias"])
    ]
    trial_outputs(network, torch.zeros(2, *shape))
    for hook in hooks:
        hook.remove()
    return called
