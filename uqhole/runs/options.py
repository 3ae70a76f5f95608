"""A method's options under scikit-learn's names, such as ``method__backbone__hidden``."""

import inspect
from functools import partial
from typing import Any

from sklearn.base import clone
from torch.optim import Adam

from uqhole.backbones.mlp import MLP
from uqhole.config.naming import is_estimator
from uqhole.config.plugins import full_path, import_class, options_of
from uqhole.errors import require, suggestion
from uqhole.methods.base.predictor import Predictor

_USUAL = {"backbone": MLP, "optimizer": Adam}


def class_and_options(method: Any) -> tuple[type[Predictor], dict[str, Any]]:
    """Return the class and the given options of a method, of its class or of its name."""
    if isinstance(method, Predictor):
        return type(method), dict(method.given_arguments)
    found = import_class(full_path("model", method)) if isinstance(method, str) else method
    require(
        inspect.isclass(found) and issubclass(found, Predictor),
        f"method must be one of uqhole's methods or its name, not {type(method).__name__}. For a "
        "scikit-learn "
        "model, give uqhole.Estimator(model).",
    )
    return found, {}


def fresh(method: Any, changes: dict[str, Any]) -> Predictor:
    """Make a method like this one that is not fitted, with these options changed."""
    kind, options = class_and_options(method)
    known = list(options_of(kind))
    for key in sorted(changes, key=lambda key: key.count("__")):
        name, _, inner = key.partition("__")
        require(name in known, f"{kind.__name__} has no option {name!r}.{suggestion(name, known)}")
        options[name] = _with_inner(name, options.get(name), inner, changes[key]) if inner else changes[key]
    return kind(**options)


def _with_inner(name: str, value: Any, option: str, setting: Any) -> Any:
    if is_estimator(value):
        return clone(value).set_params(**{option: setting})
    if callable(value := value or _USUAL.get(name)):
        return partial(value, **{option: setting})
    return (value or {}) | {option: setting}
