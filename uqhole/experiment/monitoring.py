"""What the user watches: one progress bar for a whole stage, and the logs."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from rich.progress import Progress

from uqhole.experiment.settings import Settings
from uqhole.metrics.uncertainty import Scores
from uqhole.runs.progress import new_progress

LOGGED_EPOCHS = 100


class StageProgress(ProgressBar):
    """A bar an epoch, as Lightning has, would cost more than the epochs of a small subset."""

    progress: Progress | None = None

    def _open(self, stage: str, total: float, done: int = 0) -> None:
        if self.trainer.is_global_zero:
            self.progress = new_progress()
            self.task = self.progress.add_task(
                stage, total=total if 0 < total < math.inf else None, completed=done, note=""
            )
            self.progress.start()

    def _update(self, **changes: Any) -> None:
        if self.progress:
            self.progress.update(self.task, **changes)

    def _advance(self, *_: Any, **__: Any) -> None:
        self._update(advance=1)

    def _close(self, *_: Any) -> None:
        if self.progress:
            self.progress.stop()
        self.progress = None

    def disable(self) -> None:
        """Lightning calls this in all processes but the first, which ``_open`` sees for itself."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Training", trainer.estimated_stepping_batches, trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._update(completed=trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if pl_module.train_loss is not None:
            self._update(note=f"epoch {trainer.current_epoch + 1}, loss {pl_module.train_loss:.3g}")

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", sum(trainer.num_test_batches))

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Predicting", sum(trainer.num_predict_batches))

    on_test_batch_end = on_predict_batch_end = _advance
    on_train_end = on_test_end = on_predict_end = on_exception = _close  # type: ignore[assignment]


class LossLog(Callback):
    """Logs the loss and learning rate of about a hundred epochs, spread over the run."""

    def __init__(self, epochs: int) -> None:
        self.every = max(epochs // LOGGED_EPOCHS, 1)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch % self.every == 0:
            self.on_train_end(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.train_loss is not None:
            rate = float(trainer.optimizers[0].param_groups[0]["lr"])
            for logger in trainer.loggers:
                logger.log_metrics(
                    {"train/loss": pl_module.train_loss, "train/lr": rate}, trainer.global_step
                )


def log_results(
    trainer: Trainer, settings: Settings, metrics: dict[str, float], sets: dict[str, Scores], figures: bool
) -> None:
    """The closing metrics and hyperparameters; for TensorBoard, histograms and figures too."""
    plain = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
    for logger in trainer.loggers:
        if isinstance(logger, TensorBoardLogger):
            logger.log_hyperparams(plain, metrics, trainer.global_step)
            for name, scores in sets.items():
                logger.experiment.add_histogram(
                    f"epistemic/{name}", scores["epistemic"], trainer.global_step, "sqrt"
                )
            if figures:
                from uqhole.plots.curves import run_figures  # a sweep's workers never draw

                for name, figure in run_figures(sets).items():
                    logger.experiment.add_figure(name, figure, trainer.global_step, close=False)
        else:
            logger.log_hyperparams(plain)
            logger.log_metrics(metrics, trainer.global_step)
        logger.finalize("success")
