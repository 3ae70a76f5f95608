"""Building a backbone for a data set, and checking that it fits the inputs and outputs."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from uqhole.backbones.modes import evaluating, start_training, uncompiled
from uqhole.core.batch import BATCH_HOOKS
from uqhole.core.grids import resized
from uqhole.core.inputs import Inputs, main_tensor
from uqhole.errors import UserError, notify, require

FOR_PIXELS = "An output for each pixel needs masks, as in a folder with images/ and masks/."


class Backbone(Protocol):
    """Builds a fresh network from inputs [batch, *shape] to [batch, outputs]."""

    def __call__(self, *, shape: tuple[int, ...], outputs: int) -> nn.Module: ...


class SplitNetwork(nn.Module):
    """Splits its forward pass at the first dropout, so that many stochastic passes share the ``trunk``."""

    def trunk(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def head(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.trunk(x))


def build_network(
    backbone: Backbone, shape: Any, outputs: int, blank: Inputs, segments: bool = False
) -> nn.Module:
    """Build a fresh network, and try it on a ``blank`` batch so that a misfit shows before training.

    One that ``segments`` has an output for each pixel. Coarser outputs are interpolated to the input's size.
    """
    try:
        network = backbone(shape=shape, outputs=outputs)
    except TypeError as error:
        own = " Inputs with several tensors need a backbone of your own." * (not isinstance(blank, Tensor))
        raise UserError(
            f"model.backbone cannot be built: {error}. Its constructor must take `shape` and `outputs`.{own}"
        ) from error
    name = type(network).__name__
    start_training(network)
    for layer in _embeddings(network):
        layer.register_forward_pre_hook(_as_ids)
    if not isinstance(blank, Tensor):
        network.register_forward_pre_hook(_as_arguments, with_kwargs=True)
    if not isinstance(network, SplitNetwork):
        network.register_forward_hook(_as_maps if segments else _as_logits)
    try:
        logits = trial_outputs(network, blank)
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        windows = " If the inputs are [steps, sensors], set data.sequences to true." * (
            isinstance(blank, Tensor) and len(shape) == 3 and shape[0] == 1
        )
        raise UserError(
            f"The backbone {name} does not fit inputs of shape "
            f"{list(shape) if isinstance(shape, tuple) else shape}: {error}. "
            f"Size its layers from its `shape` argument.{windows}"
        ) from error
    found = list(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
    wanted = [2, outputs, *(shape[1:] if segments else ())]
    advice = "Size its last layer from its `outputs` argument."
    if isinstance(logits, Tensor) and logits.dim() != len(wanted):
        advice = (
            "The data has masks, so use a backbone such as UNet." if segments else f"{advice} {FOR_PIXELS}"
        )
    require(
        found == wanted,
        f"The backbone {name} turned 2 examples into {found}, not a tensor of shape {wanted}. {advice}",
    )
    if not isinstance(network, SplitNetwork):
        network.register_forward_hook(_require_tensor)
    return network


def widened(backbone: Backbone, factor: float, *, shape: tuple[int, ...], outputs: int) -> nn.Module:
    """Build a built-in backbone with its widths multiplied by a factor."""
    network = backbone(shape=shape, outputs=outputs)
    options = vars(network).get("_options") if type(network).__module__.startswith("uqhole.") else None
    require(options, f"The width of {type(network).__name__} cannot be changed. Use a built-in backbone.")
    changed = dict(options)  # type: ignore[arg-type]
    if "hidden" in changed:
        changed["hidden"] = [max(round(factor * width), 1) for width in changed["hidden"]]
    else:
        changed["width"] = max(round(factor * changed["width"]), 1)
    return type(network)(shape=shape, outputs=outputs, **changed)


def trial_outputs(network: nn.Module, x: Inputs) -> Tensor:
    """Run a network in evaluation mode, with no gradient."""
    with torch.no_grad(), evaluating(network), uncompiled():
        return network(x)


def ends_in_softmax(network: nn.Module, blank: Inputs) -> bool:
    outputs = trial_outputs(network, blank)
    return outputs.shape[1] > 1 and bool((outputs >= 0).all() and (outputs.sum(1) - 1).abs().max() < 1e-5)


def unused_hooks(network: nn.Module) -> list[str]:
    """Return the hooks by which a LightningModule changes its data or loss, which no method calls."""
    from lightning.pytorch import LightningModule  # which a served model does not need
    from lightning.pytorch.utilities.model_helpers import is_overridden

    if not isinstance(network, LightningModule):
        return []
    if is_overridden("configure_optimizers", network) and not is_overridden("training_step", network):
        notify("The backbone's own configure_optimizers is not called. Set model.optimizer.")
    return [hook for hook in ("training_step", *BATCH_HOOKS) if is_overridden(hook, network)]


def looks_up_inputs(network: nn.Module, blank: Tensor) -> bool:
    """Say whether inputs reach an embedding unchanged, so that it takes them for ids."""
    seen: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in (layers := _embeddings(network)):
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1])))
        for value in (0, 1) if layers else ():
            with suppress(IndexError):
                trial_outputs(network, blank + value)
    pairs = zip(seen[: len(seen) // 2], seen[len(seen) // 2 :], strict=False)
    return any(low.shape == high.shape and bool((high - low == 1).any()) for low, high in pairs)


def _embeddings(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Embedding | nn.EmbeddingBag)]


def _as_ids(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Cast an embedding's input to integers. Batches are floats, which hold ids up to 16 million exactly."""
    return (inputs[0].long(), *inputs[1:]) if inputs and inputs[0].is_floating_point() else inputs


def _as_arguments(network: nn.Module, given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return call_of(network, given[0]) if len(given) == 1 and not keywords else None


def call_of(network: nn.Module, x: Inputs) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments for ``forward``: several inputs one by one if they fit, and otherwise together."""
    if not isinstance(x, Mapping | tuple | list):
        return (x,), {}
    arguments, keywords = ((), dict(x)) if isinstance(x, Mapping) else (tuple(x), {})
    try:
        inspect.signature(network.forward).bind(*arguments, **keywords)
    except TypeError:
        return (x,), {}
    return arguments, keywords


def logits_of(outputs: Any) -> Any:
    """Return a result's ``logits``, or the result itself if it has none."""
    if isinstance(outputs, Mapping):
        return outputs.get("logits", outputs)
    return getattr(outputs, "logits", outputs)


def _as_logits(_: nn.Module, __: object, outputs: Any) -> Any:
    """Take a result's logits, but not from a tuple such as Inception's, whose other outputs need a loss."""
    return None if isinstance(outputs, Tensor | tuple) else logits_of(outputs)


def _as_maps(_: nn.Module, inputs: tuple[Any, ...], outputs: Any) -> Any:
    """Take torchvision's ``out`` or Hugging Face's ``logits``, at the input's size."""
    maps = logits_of(outputs.get("out", outputs) if isinstance(outputs, Mapping) else outputs)
    fits = isinstance(maps, Tensor) and maps.dim() == (x := main_tensor(inputs)).dim()
    return resized(maps, x.shape[2:]) if fits else maps


def _require_tensor(network: nn.Module, _: object, outputs: object) -> None:
    require(
        isinstance(outputs, Tensor),
        f"The backbone {type(network).__name__} returns a {type(outputs).__name__} in training mode. Return "
        "the logits alone; for torchvision's GoogLeNet and Inception, set aux_logits=False.",
    )
