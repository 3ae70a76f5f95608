"""Find out whether a model's epistemic uncertainty can be trusted.

The names in ``__all__`` are the whole public Python interface. They load on first use,
because importing Lightning takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from uqhole.api import (
        CalibrationResult,
        RunResult,
        StudyResult,
        SweepResult,
        audit,
        audit_grid,
        bo_study,
        check_calibration,
        fit,
        predict,
        sweep,
        write_report,
    )
    from uqhole.bo.optimiser import Optimiser
    from uqhole.bo.predictive import Predictive
    from uqhole.bo.space import Choice, Integer, Real
    from uqhole.bo.surrogates.base import Surrogate
    from uqhole.data.module import DataModule
    from uqhole.errors import UserError, UserNotice
    from uqhole.experiment.conformance import check_method
    from uqhole.hole.verdict import diagnose
    from uqhole.methods.base import Method
    from uqhole.methods.conflictual import ConflictualEnsemble
    from uqhole.methods.dropout import MCDropout
    from uqhole.methods.ensemble import DeepEnsemble
    from uqhole.methods.ensemble_of_ensembles import EnsembleOfEnsembles
    from uqhole.methods.laplace import LastLayerLaplace
    from uqhole.methods.mean_field import MeanFieldVI
    from uqhole.methods.priors import RandomisedPriorEnsemble
    from uqhole.methods.subnetworks import SubnetworkEnsemble
    from uqhole.methods.swag import SWAG
    from uqhole.metrics.stateful import OODMetrics, UncertaintyMetrics
    from uqhole.nn.mlp import MLP
    from uqhole.nn.resnet import ResNet18

_NAMES = {
    "api": [
        "CalibrationResult",
        "RunResult",
        "StudyResult",
        "SweepResult",
        "audit",
        "audit_grid",
        "bo_study",
        "check_calibration",
        "fit",
        "predict",
        "sweep",
        "write_report",
    ],
    "bo.optimiser": ["Optimiser"],
    "bo.predictive": ["Predictive"],
    "bo.space": ["Choice", "Integer", "Real"],
    "bo.surrogates.base": ["Surrogate"],
    "data.module": ["DataModule"],
    "errors": ["UserError", "UserNotice"],
    "experiment.conformance": ["check_method"],
    "hole.verdict": ["diagnose"],
    "methods.base": ["Method"],
    "methods.conflictual": ["ConflictualEnsemble"],
    "methods.dropout": ["MCDropout"],
    "methods.ensemble": ["DeepEnsemble"],
    "methods.ensemble_of_ensembles": ["EnsembleOfEnsembles"],
    "methods.laplace": ["LastLayerLaplace"],
    "methods.mean_field": ["MeanFieldVI"],
    "methods.priors": ["RandomisedPriorEnsemble"],
    "methods.subnetworks": ["SubnetworkEnsemble"],
    "methods.swag": ["SWAG"],
    "metrics.stateful": ["OODMetrics", "UncertaintyMetrics"],
    "nn.mlp": ["MLP"],
    "nn.resnet": ["ResNet18"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = [
    "MLP",
    "SWAG",
    "CalibrationResult",
    "Choice",
    "ConflictualEnsemble",
    "DataModule",
    "DeepEnsemble",
    "EnsembleOfEnsembles",
    "Integer",
    "LastLayerLaplace",
    "MCDropout",
    "MeanFieldVI",
    "Method",
    "OODMetrics",
    "Optimiser",
    "Predictive",
    "RandomisedPriorEnsemble",
    "Real",
    "ResNet18",
    "RunResult",
    "StudyResult",
    "SubnetworkEnsemble",
    "Surrogate",
    "SweepResult",
    "UncertaintyMetrics",
    "UserError",
    "UserNotice",
    "audit",
    "audit_grid",
    "bo_study",
    "check_calibration",
    "check_method",
    "diagnose",
    "fit",
    "predict",
    "sweep",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uqhole' has no attribute {name!r}")
    return getattr(import_module(f"uqhole.{_HOMES[name]}"), name)
