"""Every built-in method, with options that make it quick."""

import uqhole
from uqhole.config.settings import flatten

QUICK = {
    "DeepEnsemble": {"members": 3},
    "MCDropout": {"samples": 3},
    "MeanFieldVI": {"samples": 3},
    "ConflictualEnsemble": {"members": 8},
    "RandomisedPriorEnsemble": {"members": 3, "prior_hidden": [8], "prior_weight": 1.0},
    "EnsembleOfEnsembles": {"members": 2, "group": 2},
    "LastLayerLaplace": {"samples": 3, "prior_precision": 10.0},
    "SWAG": {"samples": 3},
    "SubnetworkEnsemble": {"samples": 3, "mask_steps": 10, "keep": 0.5},
    "Deterministic": {},
    "SNGP": {"samples": 3, "features": 128, "hidden": 16},
    "Evidential": {},
    "PackedEnsemble": {"members": 2, "alpha": 1.5},
    "BatchEnsemble": {"members": 2},
    "InfiniteNetwork": {"samples": 20},
    "LangevinEnsemble": {"members": 3, "samples": 12, "length": 0.2},
    "ResidualGP": {"members": 2, "samples": 10, "inducing": 60},
    "GaussianProcess": {"samples": 20, "inducing": 60},
    "MendedEstimator": {"estimator": {"max_iter": 8, "min_samples_leaf": 5}, "samples": 20},
    "Estimator": {"estimator": {"n_estimators": 20, "min_samples_leaf": 5}},
}


def can(name):
    return getattr(uqhole, name).capabilities


def quick(name):
    """As settings of a run."""
    return {"model": name} | flatten(QUICK[name], "model")


STEPPING = [name for name in QUICK if can(name).takes_steps]
