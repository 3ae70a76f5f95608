"""Finds the cells that can share their training, and runs those as one job."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from uqhole.config.resolved import Config
from uqhole.methods.base.gradient import Method
from uqhole.runs.configured import resolve
from uqhole.runs.jobs.keys import key_of
from uqhole.runs.together import FOR_TRAINER, Training, train_together
from uqhole.runs.trainer import quiet_lightning
from uqhole.runs.training import Fit
from uqhole.studies.sweep.cells import CellJob, executed, prepared_run

# Each method, the one whose training it has, and its options that take no part in that.
_TRAINS_AS = {
    "uqhole.DeepEnsemble": ("ensemble", ()),
    "uqhole.ResidualGP": ("ensemble", ("samples", "on", "inducing", "scale", "keep_rows", "mends")),
    "uqhole.MCDropout": ("dropout", ()),
}
_HARMLESS = ("logger", "enable_progress_bar", "enable_checkpointing", "default_root_dir")


@cache
def _plain_trainer() -> dict[str, Any]:
    return resolve([]).trainer


def training_key(config: Config, stacks: bool) -> str | None:
    """Return a key that cells share if they train the same networks, for any seed if it ``stacks``.

    None where an option or a class of the user's might take part in training.
    """
    kind, idle = _TRAINS_AS.get(config.model["class_path"], (None, ()))
    options = config.model.get("init_args", {})
    changed = {name for name, value in config.trainer.items() if value != _plain_trainer()[name]}
    if (
        not kind
        or options.get("mends")
        or config.test_best
        or config.data["class_path"] != "uqhole.DataModule"
        or changed - {*FOR_TRAINER, *_HARMLESS}
    ):
        return None
    return key_of(
        kind,
        {name: value for name, value in options.items() if name not in idle},
        config.data,
        [config.trainer[name] for name in FOR_TRAINER],
        None if stacks else config.seed_everything,
    )


class SharedFit(Fit):
    """A fit whose steps were taken by ``train_together``."""

    method: Method
    training: Training

    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        method, training = self.method, self.training
        trainer = self._start(self.options | {"check_val_every_n_epoch": 1}, folder, [])
        for step, values in (method.loss_curve or {}).items():
            self.latest.position = {"step": float(training.steps), "epoch": values["epoch"] + 1.0}
            for logger in trainer.loggers:
                logger.log_metrics(values, step)
        started = time.perf_counter()
        method.to(trainer.strategy.root_device).finish_training(self.data.train_dataloader())
        seconds = training.seconds + time.perf_counter() - started
        self._calibrate(trainer, anew=method.needs_validation)
        facts = {"steps": training.steps, "train_loss": method.train_loss, "fit_seconds": seconds}
        return trainer, {"val_size": len(self.data.training.val), **facts}


def run_together(jobs: Sequence[CellJob]) -> list[dict[str, bytes]]:
    """Train cells that have one ``training_key`` together, and return what ``run_cell`` would."""
    with quiet_lightning():
        runs = [prepared_run(SharedFit, cell, keep_checkpoint=False) for cell, *_ in jobs]
        trainings = train_together([(run.method, run.data) for run in runs], runs[0].options)
        for run, training in zip(runs, trainings, strict=True):
            run.training = training
        return [executed(run) for run in runs]
