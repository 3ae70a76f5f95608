"""One progress bar for a whole stage."""

import math
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.progress import Progress

from uqhole.runs.jobs.progress import new_progress


class StageProgress(ProgressBar):
    """Shows one bar for a stage, since one for each epoch would cost more than a small subset's epochs."""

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
        """Do nothing, since ``_open`` already shows a bar in the first process only."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Training", trainer.estimated_stepping_batches, trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._update(completed=trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if pl_module.train_loss is not None:
            self._update(note=f"epoch {trainer.current_epoch + 1}, loss {pl_module.train_loss:.3g}")

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", sum(trainer.num_test_batches))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._update(total=trainer.global_step, completed=trainer.global_step)  # it may have stopped early
        self._close()

    on_test_batch_end = _advance
    on_test_end = on_exception = _close  # type: ignore[assignment]
