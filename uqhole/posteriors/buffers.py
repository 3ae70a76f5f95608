"""Buffers whose shape the training data decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn


def load_any_shape(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Give a module the buffers that a ``state_dict`` has for it. It is a hook for loading one."""
    parameters = dict(module.named_parameters())
    device = next(chain(module.parameters(), module.buffers())).device
    for key, values in state.items():
        name = key.removeprefix(prefix)
        if key.startswith(prefix) and "." not in name and name not in (*parameters, "_extra_state"):
            module.register_buffer(name, torch.empty_like(values, device=device))


class ExactBuffers(nn.Module):
    """Holds float64 values of any shape as their bits, which no cast rounds and any device takes."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("placed", torch.zeros(0), persistent=False)
        self.register_load_state_dict_pre_hook(load_any_shape)

    def keep(self, **values: Tensor | float) -> None:
        for name, value in values.items():
            bits = torch.as_tensor(value, dtype=torch.float64).contiguous().view(torch.int64)
            self.register_buffer(name, bits.to(self.get_buffer("placed").device, copy=True))

    def __contains__(self, name: str) -> bool:
        return name in self._buffers

    def __getitem__(self, name: str) -> Tensor:
        bits: Tensor = getattr(self, name)
        return bits if bits.is_floating_point() else (bits.cpu() if bits.is_mps else bits).view(torch.float64)


@contextmanager
def as_numbers(model: nn.Module) -> Iterator[None]:
    """Hold exact buffers as numbers while a model is exported, since ONNX cannot read bits as numbers."""
    held = [(module, dict(module._buffers)) for module in model.modules() if isinstance(module, ExactBuffers)]
    try:
        for module, buffers in held:
            module._buffers.update({name: module[name] for name in buffers})
        yield
    finally:
        for module, buffers in held:
            module._buffers.update(buffers)
