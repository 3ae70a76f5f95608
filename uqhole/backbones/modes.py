"""Switching between training and evaluation modes, while parts that the user froze stay frozen."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from uqhole.errors import notify

_FROZEN = "_uqhole_stays_in_eval"


def start_training(network: nn.Module) -> None:
    """Switch to training mode, but for the parts that a constructor or ``train`` leaves in evaluation mode.

    If that is the whole network, as after loading weights, only its running statistics are meant.
    """
    whole = not network.training
    frozen = [m for m in network.modules() if not m.training and (hasattr(m, "running_mean") or not whole)]
    for module in [*frozen, *(module for module in network.train().modules() if not module.training)]:
        setattr(module, _FROZEN, True)
    refreeze(network)


def is_frozen(module: nn.Module) -> bool:
    return _FROZEN in vars(module)


def refreeze(network: nn.Module) -> None:
    for module in filter(is_frozen, network.modules()):
        module.training = False


@contextmanager
def modes_restored(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    with modes_restored(network):
        network.eval()
        yield


@contextmanager
def dropout_on(network: nn.Module) -> Iterator[None]:
    """Turn dropout on by training mode, which functional dropout needs, and keep the running statistics."""
    buffers = []
    with modes_restored(network):
        for module in network.modules():
            own = list(module.buffers(recurse=False))
            is_layer = next(module.children(), None) is None and module is not network
            module.training = not (
                is_frozen(module) or (own and (is_layer or hasattr(module, "running_mean")))
            )
            buffers += [(buffer, buffer.clone()) for buffer in own if module.training]
        try:
            yield
        finally:
            for buffer, values in buffers:
                buffer.copy_(values)


def uncompiled() -> AbstractContextManager[Any]:
    """Run compiled networks eagerly in the block, since they skip hooks that were added later."""
    is_in_use = "torch._dynamo" in sys.modules and not torch.compiler.is_compiling()
    return torch.compiler.set_stance("force_eager") if is_in_use else nullcontext()


def thaw_dropout(network: nn.Module) -> None:
    """Let the parts in evaluation mode drop units. Their running statistics stay frozen."""
    for module in network.modules():
        if is_frozen(module) and not hasattr(module, "running_mean"):
            delattr(module, _FROZEN)
            module.training = True


def learning_norms(network: nn.Module) -> list[Any]:
    """Return the BatchNorm layers whose running statistics follow the training data."""
    layers = (module for module in network.modules() if isinstance(module, _BatchNorm))
    return [layer for layer in layers if layer.track_running_stats and not is_frozen(layer)]


@contextmanager
def single_example(network: nn.Module) -> Iterator[None]:
    """Make BatchNorm use its running statistics where a batch has only one value a channel."""

    def use_running_statistics(layer: nn.Module, inputs: Any) -> None:
        if layer.training and inputs[0].numel() == inputs[0].shape[1]:
            layer.training = False
            notify("A training batch has one example, so BatchNorm uses its running statistics for it.")

    with modes_restored(network), ExitStack() as hooks:
        for layer in learning_norms(network):
            hooks.enter_context(layer.register_forward_pre_hook(use_running_statistics))
        yield
