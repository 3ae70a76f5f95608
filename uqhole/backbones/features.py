"""What a network's last linear layer sees."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from uqhole.backbones.members import StackedLinear
from uqhole.backbones.modes import uncompiled
from uqhole.core.inputs import Inputs, leaves
from uqhole.errors import require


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


@dataclass(frozen=True)
class Tap:
    """Where a network's features are: the inputs of the module of this name, or its outputs."""

    name: str
    takes_outputs: bool

    def read(self, network: nn.Module, run: Callable[[], Any]) -> tuple[Any, Tensor]:
        """What ``run`` returns, and the features [rows, width]. Positions in space or time are averaged."""
        module = network.get_submodule(self.name)
        seen: list[Tensor] = []

        def note(_: nn.Module, arguments: Any, keywords: Any, outputs: Any) -> None:
            found = outputs if self.takes_outputs else (*arguments, *keywords.values())
            seen[:] = [as_vectors(leaves(found)[0], module)]

        with module.register_forward_hook(note, with_kwargs=True), uncompiled():
            result = run()
        require(seen, f"The network never calls its module {self.name!r}. Name another as `features`.")
        return result, seen[0]


def as_vectors(features: Tensor, module: nn.Module | None = None) -> Tensor:
    """Three axes are [rows, steps, width], but in a convolution; and more are [rows, channels, ...]."""
    if features.dim() < 3:
        return features.reshape(len(features), -1).clone()  # a later layer may work in place
    parts = module.modules() if module else ()
    channels_last = isinstance(module, nn.Linear) or (
        features.dim() == 3 and not any(isinstance(part, nn.Conv1d) for part in parts)
    )
    return features.flatten(1, -2).mean(1) if channels_last else features.flatten(2).mean(2)


def last_layer(network: nn.Module, run: Callable[[], Tensor]) -> tuple[Tap, Tensor] | None:
    """The last linear or convolutional layer that is as wide as ``run``'s outputs, with that layer's own."""
    seen: dict[int, tuple[str, Tensor]] = {}

    def note(name: str, layer: nn.Module, _: Any, outputs: Tensor) -> None:
        width = outputs.shape[-1 if isinstance(layer, nn.Linear) else 1]
        seen[width] = seen[0] = name, outputs.clone()

    with ExitStack() as hooks, uncompiled():
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear | _ConvNd):
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        width = run().shape[1]
    found = seen.get(width, seen.get(0))
    return found and (Tap(found[0], takes_outputs=False), found[1])
