"""Opening a stored model."""

from pathlib import Path
from typing import Any

# Ahead of PyTorch, since skops looks for each of its functions in every module that was imported earlier.
import scipy.special  # noqa: F401

from uqhole.adapters import restored
from uqhole.adapters.method import MethodAdapter
from uqhole.config.plugins import import_class
from uqhole.config.trust import Trust
from uqhole.core.seeds import sampling
from uqhole.data.preparation import Preparation
from uqhole.errors import listed, require
from uqhole.model.model import Model
from uqhole.model.plain import is_plain, plain_sampler
from uqhole.storage.checkpoints import Checkpoint


def load(path: str | Path, *, trust: Trust = None, trained: Any = None, **overrides: Any) -> Model:
    """Open the model in a folder that a run, a check or ``Model.save`` wrote, or in any checkpoint.

    It imports none of your modules that is not running already, unless ``trust`` names it or its package.
    ``trained`` is the model that was mended, where the folder does not hold it.
    Other keywords give the method's arguments that no checkpoint holds, such as a lambda for ``backbone``.
    """
    return model_in(Checkpoint.read(path), trust, trained, overrides)


def model_in(stored: Checkpoint, trust: Trust, trained: Any, overrides: dict[str, Any]) -> Model:
    """Make a checkpoint's model. Lightning is imported only for a method that needs it."""
    state = stored.record["preparation"]
    preparation = Preparation.stored(state) if state else None
    if stored.adapter:
        features = overrides.pop("features", None)
        require(not overrides, f"A mended model takes no {listed(overrides)}. Mend it again to change that.")
        return Model(plain_sampler(stored), restored(stored.adapter, preparation, trained, features, trust))
    require(trained is None, f"{stored.path} holds no model of uqhole.mend, so it takes no `trained`.")
    if is_plain(stored) and not overrides:
        sampler = plain_sampler(stored)
    else:
        with sampling:
            sampler = import_class("uqhole.Predictor").restored(stored, overrides, trust)
    return Model(sampler, MethodAdapter(sampler, preparation))
