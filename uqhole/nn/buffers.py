"""Buffers whose shape the training data decides."""

from itertools import chain
from typing import Any

import torch
from torch import nn


def load_any_shape(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A hook for loading a ``state_dict``: the module's own buffers come as that has them."""
    parameters = dict(module.named_parameters())
    device = next(chain(module.parameters(), module.buffers())).device
    for key, values in state.items():
        name = key.removeprefix(prefix)
        if key.startswith(prefix) and "." not in name and name not in (*parameters, "_extra_state"):
            module.register_buffer(name, torch.empty_like(values, device=device))
