"""Fitted scikit-learn models as bytes in a checkpoint, by skops and without pickle."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from uqhole.errors import UserError, listed, require

_TRUSTED_PACKAGES = ("sklearn.", "numpy.", "scipy.sparse.")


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


def load_estimators(stored: Tensor, template: Any) -> list[Any]:
    """Only scikit-learn's own types are made, and those from the packages of the estimator's parts."""
    content = stored.cpu().numpy().tobytes()
    parts = [template, *(part for part in template.get_params().values() if hasattr(part, "get_params"))]
    trusted = (*_TRUSTED_PACKAGES, *(type(part).__module__.partition(".")[0] + "." for part in parts))
    found = _skops().get_untrusted_types(data=content)
    foreign = [name for name in found if not name.startswith(trusted)]
    require(
        not foreign,
        f"The stored model holds {listed(foreign)}, which could run code and is no part of model.estimator.",
    )
    return _skops().loads(content, trusted=found)
