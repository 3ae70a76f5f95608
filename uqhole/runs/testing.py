"""The commands that take a trained model: ``test``, ``validate`` and ``predict``."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, Trainer

from uqhole.data.reasons import input_name
from uqhole.errors import UserError, listed, notify, require
from uqhole.model.decisions.drift import assess
from uqhole.model.posthoc import PostHocPlan
from uqhole.runs.inheritance import changed_model_options, stored_posthoc
from uqhole.runs.run import Run

UNTRAINED = {"val_size": None, "steps": 0, "train_loss": None, "fit_seconds": 0.0}


class Test(Run):
    def prepare(self) -> None:
        self._read_sets()
        checkpoint, method = self.checkpoint, self.method
        self.evaluation.posthoc = stored_posthoc(checkpoint, self.config) if checkpoint else None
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
        if self.fits_posterior:
            self._calibrate(trainer)
        self._fit_posthoc(trainer)
        return trainer, self.checkpoint.record["training"] if self.checkpoint else UNTRAINED


class Validate(Test):
    def prepare(self) -> None:
        super().prepare()
        self.posthoc_plan, self.evaluation.posthoc = PostHocPlan(), None

    def _read_sets(self) -> None:
        require(
            self.data.val_dataloader(),
            "There is no validation data: data.val_size is 0, or data.train_size takes it all.",
        )

    def evaluate(self, trainer: Trainer) -> None:
        trainer.validate(self.method, datamodule=self.data, verbose=False)


class Predict(Test):
    def _read_sets(self) -> None:
        self.data.predict_dataloader()

    def evaluate(self, trainer: Trainer) -> None:
        if self.method.threshold is None:
            notify(
                "The model had no validation data to set a threshold on, so `flagged` is empty for ordinary "
                "rows."
            )
        trainer.predict(self.method, datamodule=self.data, return_predictions=False)

    def _decisions(self) -> dict[str, Any]:
        """With whether the batch has drifted."""
        method, preparation, (batches,) = self.method, self.data.preparation, self.evaluation.batches
        reference, profile, scores = (
            method.references.get("tested"),
            preparation.profile,
            self.evaluation.scores["predict"],
        )
        if not (reference or profile):
            return super()._decisions()
        examples = batches.examples
        raw = examples.batches(
            (rows, examples.rows[rows]) for rows in torch.arange(len(examples)).split(4096)
        )
        counts = profile and torch.stack(
            [profile.count(preparation.scaling.with_gaps(part)) for part in raw]
        ).sum(0)
        with suppress(UserError):  # the labels are not all known
            if examples.labels is not None and not pd.isna(examples.labels).any():
                labels = method.likelihood.labels(preparation.targets(examples.labels, ""))
                scores = scores | method.likelihood.judged(scores, labels)
        name_of = partial(input_name, columns=preparation.columns, dimensions=2)
        drift = assess(scores, method.threshold, reference, self.evaluation.posthoc, profile, counts, name_of)  # type: ignore[arg-type]
        return super()._decisions() | {"drift": asdict(drift)}
