"""Buffers whose shape the training data decides."""

from typing import Any

import torch
from lightning.pytorch import LightningModule


def load_any_shape(module: LightningModule, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """A hook for loading a ``state_dict``: the module's own buffers come as that has them."""
    parameters = dict(module.named_parameters())
    for key, values in state.items():
        name = key.removeprefix(prefix)
        if key.startswith(prefix) and "." not in name and name not in (*parameters, "_extra_state"):
            module.register_buffer(name, torch.empty_like(values, device=module.device))
