"""Find out whether a model's epistemic uncertainty can be trusted.

The names in ``__all__`` are the whole public Python interface. They load on first use,
because importing Lightning takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from uqhole.api import SweepResult, sweep, write_report
    from uqhole.data.module import DataModule
    from uqhole.errors import UserError
    from uqhole.hole.verdict import diagnose
    from uqhole.methods.base import Method
    from uqhole.methods.dropout import MCDropout
    from uqhole.methods.ensemble import DeepEnsemble
    from uqhole.methods.mean_field import MeanFieldVI
    from uqhole.metrics.stateful import OODMetrics, UncertaintyMetrics
    from uqhole.nn.mlp import MLP
    from uqhole.nn.resnet import ResNet18

_HOMES = {
    "DataModule": "data.module",
    "DeepEnsemble": "methods.ensemble",
    "MCDropout": "methods.dropout",
    "MLP": "nn.mlp",
    "MeanFieldVI": "methods.mean_field",
    "Method": "methods.base",
    "OODMetrics": "metrics.stateful",
    "ResNet18": "nn.resnet",
    "UncertaintyMetrics": "metrics.stateful",
    "SweepResult": "api",
    "UserError": "errors",
    "diagnose": "hole.verdict",
    "sweep": "api",
    "write_report": "api",
}

__all__ = [
    "MLP",
    "DataModule",
    "DeepEnsemble",
    "MCDropout",
    "MeanFieldVI",
    "Method",
    "OODMetrics",
    "ResNet18",
    "SweepResult",
    "UncertaintyMetrics",
    "UserError",
    "diagnose",
    "sweep",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uqhole' has no attribute {name!r}")
    return getattr(import_module(f"uqhole.{_HOMES[name]}"), name)
