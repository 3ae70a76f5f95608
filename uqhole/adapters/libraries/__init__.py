"""One adapter for each library of estimators, which reads what its fitted models say of some rows."""

from collections.abc import Callable
from typing import Any

from uqhole.adapters.libraries.base import LibraryAdapter
from uqhole.adapters.libraries.catboost import CatBoostAdapter
from uqhole.adapters.libraries.lightgbm import LightGBMAdapter, LightGBMBoosterAdapter
from uqhole.adapters.libraries.sklearn import SklearnAdapter, last_step
from uqhole.adapters.libraries.xgboost import XGBoostAdapter, XGBoostBoosterAdapter
from uqhole.core.description import Task

ADAPTERS: dict[tuple[str, str], Callable[[Any, Task | None], LibraryAdapter]] = {
    ("xgboost", "Booster"): XGBoostBoosterAdapter,
    ("xgboost", "XGBModel"): XGBoostAdapter,
    ("lightgbm", "Booster"): LightGBMBoosterAdapter,
    ("lightgbm", "LGBMModel"): LightGBMAdapter,
    ("catboost", "CatBoost"): CatBoostAdapter,
}
"""By the names of a package and a class, so that no library is imported to recognise its models."""


def adapter_for(model: Any, task: Task | None = None) -> LibraryAdapter:
    """Choose the adapter of a model's last step. ``task`` says what a booster's own objective is for."""
    names = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(last_step(model)).__mro__)
    return next((ADAPTERS[name] for name in names if name in ADAPTERS), SklearnAdapter)(model, task)
