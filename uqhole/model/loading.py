"""Opening a stored model."""

from pathlib import Path
from typing import Any

from uqhole.adapters import restored
from uqhole.config.trust import Trust
from uqhole.data.preparation import Preparation
from uqhole.errors import require
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.methods.base.predictor import Predictor
from uqhole.model.draws import sampling
from uqhole.model.mended import MendedModel
from uqhole.model.model import Model
from uqhole.model.saving import TRAINED
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.runs import CHECKPOINT


def load(path: str | Path, *, trust: Trust = None, trained: Any = None, **overrides: Any) -> Model:
    """The model in a folder that a run, a check or ``Model.save`` wrote, or in any checkpoint.

    It imports none of your modules that is not running already, unless ``trust`` names it or its package.
    ``trained`` is the model that was mended, where the folder does not hold it.
    Other keywords give the method's arguments that no checkpoint holds, such as a lambda for ``backbone``.
    """
    path = Path(path).expanduser()
    if (path / "answer.json").is_file():
        require((path / "model").is_dir(), f"The check in {path} recommends no model. Its report says why.")
        path = path / "model"
    require(
        not (path / "cells").is_dir(),
        f"{path} holds a sweep. Load one of its cells, kept with --keep_checkpoints; results.csv names them.",
    )
    stored = Checkpoint.read(path / CHECKPOINT if path.is_dir() else path, run_only=False)
    around = stored.content.get(TRAINED)
    require(around or trained is None, f"{path} holds no model of uqhole.mend, so it takes no `trained`.")
    features = overrides.pop("features", None) if around else None
    with sampling:
        method = Predictor.restored(stored, overrides, trust)
    preparation = Preparation.stored(state) if (state := stored.preprocessing) else None
    posthoc = PostHoc(**stored.posthoc) if stored.posthoc else None
    if around:
        return MendedModel(method, restored(around, preparation, trained, features, trust), posthoc)
    model = Model(method, preparation, posthoc)
    model._trained_keys = ((state or {}).get("provenance") or {}).get("trained")
    return model
