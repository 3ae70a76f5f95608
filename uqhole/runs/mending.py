"""A ``fit`` with no training: it puts a posterior round a finished run, or round a user's own weights."""

import re
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer

from uqhole.config.plugins import import_class
from uqhole.config.resolved import Config
from uqhole.config.settings import Settings
from uqhole.errors import require
from uqhole.runs.callbacks.checkpoints import RunRecord
from uqhole.runs.testing import Test
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.runs import CHECKPOINT


def mends_anew(checkpoint: Checkpoint | None, class_path: str) -> bool:
    """Say whether a method of this class would hold the checkpoint's, which is of another."""
    asked = import_class(class_path)
    can = getattr(asked, "capabilities", None)
    return bool(
        checkpoint and can and can.mends and asked is not import_class(checkpoint.entry["class_path"])
    )


def as_mended(inherited: Settings, class_path: str) -> Settings:
    """Move the stored model's options under ``model.mends``."""
    moved = {re.sub(r"^model(?=\.|$)", "model.mends", key): value for key, value in inherited.items()}
    return {"model": class_path} | moved


def trains_nothing(config: Config, checkpoint: Checkpoint | None) -> bool:
    holds_a_model = config.model.get("init_args", {}).get("mends")
    require(
        checkpoint or not holds_a_model,
        f"This config mends a finished run. Give that run too: --ckpt_path RUN/{CHECKPOINT}.",
    )
    keeps = import_class(config.model["class_path"]).capabilities.weights == "kept"
    return bool(holds_a_model or (config.weights and keeps))


class MendRun(Test):
    """Fits a posterior round a trained model, and stores the result as any other run does."""

    def _callbacks(self) -> list[Callback]:
        return [RunRecord(self.config, self.data, 0, {})]

    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        started = time.perf_counter()
        trainer, facts = super().fit(folder)
        facts = facts | {"fit_seconds": facts["fit_seconds"] + time.perf_counter() - started}
        trainer.strategy.connect(self.method)
        self.method.trainer, trainer.datamodule = trainer, self.data  # type: ignore[attr-defined]
        if self.options["enable_checkpointing"] is not False:
            trainer.save_checkpoint(folder / CHECKPOINT, weights_only=False)
        return trainer, facts
