"""The models of XGBoost, LightGBM and CatBoost in their own formats, wherever an estimator holds them."""

import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uqhole.errors import UserError, require

LIBRARIES = ("xgboost", "lightgbm", "catboost")
STORED_BOOSTER = f"{__name__}.StoredBooster"
_CATBOOST = ("CatBoostClassifier", "CatBoostRegressor", "CatBoost")


@dataclass
class StoredBooster:
    """A booster in its own format. ``kind`` is a library, or a CatBoost class, which is its own booster."""

    kind: str
    model: bytes | None
    options: dict[str, Any]


def _stored(value: Any) -> StoredBooster | None:
    names = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    if ("xgboost", "Booster") in names:
        return StoredBooster("xgboost", bytes(value.save_raw("ubj")), {})
    if ("lightgbm", "Booster") in names:
        return StoredBooster("lightgbm", value.model_to_string().encode(), {})
    if not (kind := next((name for name in _CATBOOST if ("catboost", name) in names), None)):
        return None
    if not value.is_fitted():
        return StoredBooster(kind, None, value.get_params())
    with TemporaryDirectory() as scratch:
        value.save_model(str(path := Path(scratch, "model.cbm")))
        return StoredBooster(kind, path.read_bytes(), value.get_params())


def _restored(kind: str, model: bytes | None, options: dict[str, Any]) -> Any:
    require(
        kind in ("xgboost", "lightgbm", *_CATBOOST), f"The stored model has the unknown booster {kind!r}."
    )
    name = "catboost" if kind in _CATBOOST else kind
    try:
        library = import_module(name)
    except ImportError:
        raise UserError(f"This model needs {name}. Run: pip install {name}") from None
    if kind == "xgboost":
        return library.Booster(model_file=bytearray(model or b""))
    if kind == "lightgbm":
        return library.Booster(model_str=(model or b"").decode())
    booster = library.CatBoost(options) if kind == "CatBoost" else getattr(library, kind)(**options)
    if model:
        booster.load_model(blob=model)
    return booster


def _copy(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """Copy any object with some parts replaced. The pickle is made and read here, and is never stored."""

    class Replacing(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            return replacement(part) or NotImplemented

    Replacing(stream := io.BytesIO()).dump(value)
    return pickle.loads(stream.getvalue())


def without_boosters(models: Any) -> Any:
    """Make a copy that has a ``StoredBooster`` in the place of each."""

    def replacement(part: Any) -> Any:
        stored = None if isinstance(part, type) else _stored(part)
        return stored and (StoredBooster, tuple(vars(stored).values()))

    return _copy(models, replacement) if any(name in sys.modules for name in LIBRARIES) else models


def with_boosters(models: Any) -> Any:
    return _copy(
        models, lambda part: isinstance(part, StoredBooster) and (_restored, tuple(vars(part).values()))
    )
