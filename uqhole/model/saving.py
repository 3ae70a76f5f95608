"""A model in memory as a folder, with the checkpoint that a plain Trainer would write."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from uqhole.data.preparation import Preparation
from uqhole.errors import require
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.methods.base.predictor import Predictor
from uqhole.storage.checkpoints import write_tensors
from uqhole.storage.folders import claimed, ledger_of
from uqhole.storage.migrations import METHOD
from uqhole.storage.runs import CHECKPOINT

TRAINED = "uqhole_trained"
"""Under this key, a mended model has the model that it is drawn round, or what recognises that."""


def write_model(
    folder: Path,
    method: Predictor,
    preparation: Preparation | None,
    posthoc: PostHoc | None,
    overwrite: bool,
    trained: dict[str, Any] | None,
) -> Path:
    content: dict[str, Any] = {"state_dict": method.state_dict()}
    method.on_save_checkpoint(content)
    content[METHOD]["posthoc"] = posthoc and asdict(posthoc)
    if preparation:
        content["preparation"] = preparation.state()
    if trained:
        content[TRAINED] = trained
    with claimed(folder, "model"):
        ledger_of(folder).begin("model")
        require(
            overwrite or not (folder / CHECKPOINT).exists(),
            f"{folder} already holds a model. Choose another folder, or add overwrite=True to replace it.",
        )
        write_tensors(folder / CHECKPOINT, content)
    return folder
