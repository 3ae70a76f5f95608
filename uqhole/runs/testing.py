"""The commands that take a trained model: ``test``, ``validate`` and ``predict``."""

from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch import Callback, Trainer

from uqhole.data.examples import Subset
from uqhole.errors import listed, notify, require
from uqhole.model.plan import PostHocPlan
from uqhole.runs.fitting import note_rows
from uqhole.runs.inheritance import UNTRAINED, changed_model_options, keeps_posthoc
from uqhole.runs.pictures import MapFiles
from uqhole.runs.run import Run
from uqhole.runs.serving import Outputs, predicted


class Test(Run):
    def prepare(self) -> None:
        self._read_sets()
        checkpoint, method = self.checkpoint, self.method
        if checkpoint and not keeps_posthoc(checkpoint, self.config):
            method.calibration.posthoc = None
        changed = changed_model_options(checkpoint, self.config) if checkpoint else []
        self.fits_posterior = not checkpoint or self.wraps or bool({*changed} & {*method.posterior_options})
        self.reweighs = self.fits_posterior or "class_weight" in changed
        changed = [name for name in changed if name != "class_weight"]
        require(
            method.capabilities.takes_steps or not changed,
            f"The model's {listed(changed)} cannot change once it is fitted. Fit it again.",
        )
        spent = ("optimizer", "scheduler", "scheduler_interval", *method.training_options)
        if idle := [name for name in changed if name in spent]:
            notify(f"The model is trained already, so the change to its {listed(idle)} does nothing.")
        if self.fits_posterior or (self.posthoc_plan and not method.calibration.posthoc):
            note_rows(method, self.data)  # since the validation rows are about to calibrate it

    def _read_sets(self) -> None:
        self.data.require_test()
        self.data.test_dataloader()

    def _callbacks(self) -> list[Callback]:
        return []

    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        options = self.options | {"enable_checkpointing": False, "check_val_every_n_epoch": 1}
        trainer = self._start(options, folder, self._callbacks())
        if self.fits_posterior:
            self.method.to(trainer.strategy.root_device).fit_posterior(
                self.data.train_dataloader().in_order()
            )
        if self.reweighs:
            self.method.weigh_classes(lambda: self.data.train_dataloader().labels())
        self._calibrate(trainer, anew=self.fits_posterior)
        return trainer, self.checkpoint.run["training"] if self.checkpoint else UNTRAINED


class Validate(Test):
    def prepare(self) -> None:
        self.posthoc_plan, self.method.calibration.posthoc = PostHocPlan(), None
        super().prepare()

    def _read_sets(self) -> None:
        require(
            self.data.val_dataloader(),
            "There is no validation data: data.val_size is 0, or data.train_size takes it all.",
        )

    def tested_sets(self) -> dict[str, Subset]:
        return {"val": self.data.training.val}


class Predict(Test):
    def _read_sets(self) -> None:
        if self.inputs is None:
            self.data.predict_dataloader()

    def evaluate(self, trainer: Trainer) -> Outputs:
        self.method.to(trainer.strategy.root_device)
        inputs = self.data.predict if self.inputs is None else self.inputs
        self._maps = MapFiles(model := self.model())
        return predicted(model, inputs, self.config.save_samples, self._maps)

    def draw(self, folder: Path, rows: pd.DataFrame) -> None:
        self._maps.move_to(folder, rows)
