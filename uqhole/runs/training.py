"""The command that trains: ``fit``."""

import math
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from uqhole.config.parser import DEFAULT_EPOCHS
from uqhole.config.resolved import Config
from uqhole.config.settings import flatten
from uqhole.data.module import BATCH
from uqhole.methods.base.fitted import FittedMethod
from uqhole.runs.callbacks.best import BestWeights
from uqhole.runs.callbacks.checkpoints import Checkpointing, RunRecord
from uqhole.runs.callbacks.span import SpanTraining
from uqhole.runs.fitting import note_rows
from uqhole.runs.inheritance import changed_optimiser_options
from uqhole.runs.run import Run
from uqhole.runs.trainer import planned_epochs, schedule_validation
from uqhole.storage.runs import CHECKPOINT

_FOR_STEPS = {
    "trainer.max_epochs": DEFAULT_EPOCHS,
    "trainer.max_steps": -1,
    "trainer.accumulate_grad_batches": 1,
    "data.batch_size": BATCH,
    "model.backbone.init": "pytorch",
    "model.backbone.init_scale": 1,
}


def _options_for_steps(config: Config) -> list[str]:
    """List the options that only gradient steps read, and that the config moves from their defaults."""
    settings = flatten(config.plain())
    return [name for name, default in _FOR_STEPS.items() if settings.get(name) not in (None, default)]


class Fit(Run):
    trains = True

    def prepare(self) -> None:
        self.method.configure_optimizers()
        self.data.test_dataloader()
        note_rows(self.method, self.data)
        if isinstance(self.method, FittedMethod):
            self.method.idle_options = _options_for_steps(self.config)
            if self.data.augment:
                self.method.require_fixed(self.data.train_dataloader())
        # Model.save keeps no optimiser, so its model trains on from the weights alone.
        self._resumed = own if (own := self.checkpoint) and "optimizer_states" in own.content else None
        self._overrides = changed_optimiser_options(self._resumed, self.config) if self._resumed else {}

    @property
    def epochs(self) -> int:
        step_size = self.data.batch_size * self.options["accumulate_grad_batches"]
        return planned_epochs(self.options, math.ceil(self.method.description.size / step_size))

    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        options, resumed = dict(self.options), self._resumed
        schedule_validation(options, self.epochs)
        if not len(self.data.training.val):
            options["limit_val_batches"] = 0
        seconds = resumed.run["training"]["fit_seconds"] if resumed else 0
        record = RunRecord(self.config, self.data, seconds, self._overrides)
        saver = Checkpointing(folder / CHECKPOINT, self.config)
        saves = options["enable_checkpointing"] is not False
        best = BestWeights(self.config.test_best)
        trainer = self._start(options, folder, [SpanTraining(), record, best, *([saver] if saves else [])])
        path = resumed.path if resumed else None
        trainer.fit(self.method, datamodule=self.data, ckpt_path=path, weights_only=True)
        facts = record.facts(trainer)
        if step := best.restore(trainer):
            facts["best_step"], self.latest.validated_at = step, None
        self._calibrate(trainer, anew=saves or self.method.needs_validation)
        if saves:
            saver.save(trainer)
        return trainer, facts
