"""Reading a network's features, which by default are the inputs of its last layer."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from uqhole.backbones.members import StackedLinear, StackedMLP
from uqhole.backbones.modes import uncompiled
from uqhole.core.grids import resized
from uqhole.core.inputs import Inputs, tensors_in
from uqhole.errors import require


def last_layers(module: nn.Module) -> list[nn.Module]:
    """List the layers that could end a network."""
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear | StackedLinear)]


def seen_by_last(layers: list[nn.Module], run: Callable[[], Any]) -> tuple[Any, Tensor | None]:
    """Return the result of ``run``, and the inputs [rows, width] of the last of these layers to be called."""
    seen: dict[str, Any] = {}
    with ExitStack() as hooks, uncompiled():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda *call: seen.update(call=call)))
        result = run()
    if not (seen and seen["call"][1]):
        return result, None
    layer, (features, *_) = seen["call"]
    if isinstance(layer, StackedLinear):  # features first, and for every member unless they are the inputs
        return result, (features[-1] if features.dim() == 3 else features).T
    return result, features.flatten(1)


def features_and_outputs(network: nn.Module, x: Any) -> tuple[Tensor, Tensor] | None:
    """Return the inputs [examples, width] of any last linear layer, and the network's outputs.

    Of an ensemble, only the last member is run.
    """
    if isinstance(network, StackedMLP):
        return network.last_member(x)
    network = network[-1] if isinstance(network, nn.ModuleList) else network
    outputs, features = seen_by_last(last_layers(network), lambda: network(x))
    return None if features is None else (features, outputs)


def last_features(network: nn.Module, x: Inputs) -> Tensor:
    """Return those inputs alone, and refuse a network that has none."""
    found = features_and_outputs(network, x)
    require(found, "model.on: features needs a network that ends in an nn.Linear. Use inputs.")
    return found[0]  # type: ignore[index]


class LayerCall(NamedTuple):
    """A call of a submodule, with the first tensor that it took and the first that it gave."""

    name: str
    module: nn.Module
    inputs: Tensor
    outputs: Tensor

    @property
    def width(self) -> int:
        return self.outputs.shape[-1 if isinstance(self.module, nn.Linear) else 1]


def traced(network: nn.Module, names: Iterable[Any], run: Callable[[], Any]) -> tuple[Any, list[LayerCall]]:
    """Return the result of ``run``, and its calls of the named submodules in the order that they ended."""
    calls: list[LayerCall] = []

    def note(name: str, module: nn.Module, arguments: Any, keywords: Any, outputs: Any) -> None:
        sides = (tensors_in(side) or [torch.zeros(0)] for side in ((arguments, keywords), outputs))
        calls.append(LayerCall(name, module, *(side[0].clone() for side in sides)))  # layers work in place

    with ExitStack() as hooks, uncompiled():
        for name in names:
            module = network.get_submodule(name)
            hooks.enter_context(module.register_forward_hook(partial(note, name), with_kwargs=True))
        return run(), calls


def are_close(first: Tensor, second: Tensor) -> bool:
    """Say whether two tensors hold the same values, in any shape."""
    return first.numel() == second.numel() and first.flatten().to(second).allclose(
        second.flatten(), atol=1e-3
    )


def linear_layers(network: nn.Module, width: int | None = None) -> list[str]:
    """Return the names of the linear and convolutional layers, or of those with this many outputs."""
    return [
        name
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | _ConvNd)
        and width in (None, layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels)
    ]


def channels_first(values: Tensor, module: nn.Module | None) -> Tensor:
    return values.movedim(-1, 1) if isinstance(module, nn.Linear) else values


def head_of(maps: Tensor, calls: list[LayerCall], advice: str) -> LayerCall:
    """Find the call that these maps [batch, outputs, *grid] follow best, and so no auxiliary head's."""

    def likeness(call: LayerCall) -> float:
        own = resized(channels_first(call.outputs, call.module).float(), maps.shape[2:])
        return float(torch.stack([own.flatten(), maps.float().flatten()]).corrcoef()[0, 1].abs().nan_to_num())

    heads = [call for call in calls if call.outputs.dim() == maps.dim() and call.width == maps.shape[1]]
    require(heads, f"The network shows no last layer with an output for each element. {advice}")
    return heads[0] if len(heads) == 1 else max(reversed(heads), key=likeness)


def last_feature_maps(network: nn.Module, x: Inputs, outputs: int) -> Tensor:
    """Return the inputs [examples, width, *grid] of the last layer. An ensemble gives its last member's."""
    network = network[-1] if isinstance(network, nn.ModuleList) else network
    head = head_of(*traced(network, linear_layers(network, outputs), lambda: network(x)), "Use DeepEnsemble.")
    return channels_first(head.inputs, head.module)


@dataclass(frozen=True)
class FeatureLayer:
    """The submodule whose inputs or outputs are the features, and how they become one vector a row.

    Attributes:
        selects: Whether the network takes this layer's output at one position, as a decoder takes its last
            token's. The features are then that position's, and otherwise the mean of all.
        channels_last: Whether the channels are the last axis and not the second, if a layer showed that.
    """

    name: str
    takes_outputs: bool
    selects: bool = False
    channels_last: bool | None = None

    @classmethod
    def before(cls, layers: list[LayerCall], outputs: Tensor) -> "FeatureLayer":
        """Take the inputs of the last layer that gave the ``outputs`` [rows, width], or is as wide."""
        require(layers, "The network shows no last linear layer. Give `features`: a function, or 'inputs'.")
        head = max(
            reversed(layers), key=lambda c: (are_close(c.outputs, outputs), c.width == outputs.shape[1])
        )
        is_by_position = head.outputs.dim() == 3 and head.outputs.shape[::2] == outputs.shape
        selects = is_by_position and (head.outputs == outputs[:, None]).all(2).any(1).all()
        return cls(head.name, False, bool(selects))

    @classmethod
    def after(cls, name: str, calls: list[LayerCall]) -> "FeatureLayer":
        """Take a submodule's outputs. Their channels are the axis that is as wide as the layer before."""
        ends = [index for index, call in enumerate(calls) if call.name == name]
        require(ends, f"The network never calls its module {name!r}. Name another as `features`.")
        shape = calls[ends[-1]].outputs.shape
        layers = [call for call in calls[: ends[-1] + 1] if isinstance(call.module, nn.Linear | _ConvNd)]
        if len(shape) < 3 or not layers or layers[-1].width not in (shape[1], shape[-1]):
            return cls(name, True)
        if shape[1] == shape[-1]:
            return cls(name, True, channels_last=isinstance(layers[-1].module, nn.Linear))
        return cls(name, True, channels_last=shape[-1] == layers[-1].width)

    def pooled(self, call: LayerCall, outputs: Tensor, mask: Tensor | None) -> Tensor:
        """Return the features [rows, width] of a call. ``mask`` [rows, tokens] is false at padding."""
        if not self.selects:
            features = call.outputs if self.takes_outputs else call.inputs
            return averaged(features, mask, call.module, self.channels_last)
        distances = (call.outputs - outputs[:, None]).abs().sum(2)
        last = (
            distances.shape[1] - 1 - distances.where(_fitting(mask, distances), torch.inf).flip(1).argmin(1)
        )
        return call.inputs[torch.arange(last.shape[0]), last]  # the last, since low precision gives ties


def averaged(
    features: Tensor, mask: Tensor | None, module: nn.Module | None = None, channels_last: bool | None = None
) -> Tensor:
    """Average a module's features over their positions in space or time, without padding, as [rows, width].

    Unless ``channels_last`` is known, it holds for a linear layer, and for a sequence with no convolution.
    """
    if features.dim() < 3:
        return features[:, None].flatten(1)
    if channels_last is None:
        convolves = module is not None and any(isinstance(part, nn.Conv1d) for part in module.modules())
        channels_last = isinstance(module, nn.Linear) or (features.dim() == 3 and not convolves)
    features = features.flatten(1, -2) if channels_last else features.flatten(2).mT
    mask = _fitting(mask, features)[..., None]
    return features.where(mask, 0).float().sum(1) / mask.sum(1).clamp(min=1)


def _fitting(mask: Tensor | None, values: Tensor) -> Tensor:
    """Return the mask if it has the values' rows and positions, and otherwise one that keeps them all."""
    shape = values.shape[:2]
    return mask if mask is not None and mask.shape == shape else values.new_ones(shape, dtype=torch.bool)
