"""What a network's last linear layer sees."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from uqhole.errors import require
from uqhole.inputs import Inputs
from uqhole.nn.members import StackedLinear
from uqhole.nn.modes import uncompiled


def last_features(network: nn.Module, x: Inputs) -> Tensor:
    """[examples, features]. Of an ensemble, its last member's."""
    network = network[-1] if isinstance(network, nn.ModuleList) else network
    seen: list[Any] = []
    with ExitStack() as hooks, uncompiled():
        for layer in (m for m in network.modules() if isinstance(m, nn.Linear | StackedLinear)):
            hooks.enter_context(layer.register_forward_pre_hook(lambda *call: seen.append(call)))
        network(x)
    require(seen, "model.on: features needs a network that ends in an nn.Linear. Use inputs.")
    layer, (features, *_) = seen[-1]
    if isinstance(layer, StackedLinear):  # features first, and for every member unless they are the inputs
        return (features[-1] if features.dim() == 3 else features).T
    return features.flatten(1)
