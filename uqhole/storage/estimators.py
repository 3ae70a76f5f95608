"""Fitted scikit-learn models as bytes in a checkpoint, by skops and without pickle."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import UserError, listed, require


def _skops() -> ModuleType:
    try:
        import skops.io
    except ImportError:
        raise UserError(
            "Storing a scikit-learn model needs skops. In uqhole's folder, run: pip install '.[sklearn]'. "
            "Or do without a checkpoint: trainer.enable_checkpointing false."
        ) from None
    return skops.io


def dump_estimators(models: list[Any]) -> Tensor:
    return torch.frombuffer(bytearray(_skops().dumps(models)), dtype=torch.uint8)


def load_estimators(stored: Tensor, may_make: Callable[[str], bool]) -> list[Any]:
    """Beside what skops itself trusts, only the types and functions that pass ``may_make``."""
    content = stored.cpu().numpy().tobytes()
    found = _skops().get_untrusted_types(data=content)
    foreign = [name for name in found if not may_make(name)]
    require(
        not foreign,
        f"The stored model holds {listed(foreign)}, which could run code and is no part of model.estimator.",
    )
    return _skops().loads(content, trusted=found)
