"""When a run's checkpoints are written, how, and what the run adds to them."""

import sys
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer, callbacks
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException

from uqhole.config.resolved import Config
from uqhole.config.trust import as_flag, needing_trust
from uqhole.data.module import DataModule
from uqhole.storage.checkpoints import write_tensors
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import RUN


class CheckpointWriter(TorchCheckpointIO):
    """Writes beside the file and renames. Lightning's own makes two more copies on the way."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):  # a user's ModelCheckpoint, on a remote file system
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            write_tensors(Path(path), checkpoint)


class Checkpointing(callbacks.Checkpoint):
    """Saves by elapsed time, at the end of an epoch so that resuming is exact."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path, self.config, self.seconds = path, config, config.checkpoint_seconds
        self._saved_at = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        due = time.monotonic() - self._saved_at >= self.seconds
        if trainer.strategy.broadcast(due):
            self.save(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException) and trainer.state.fn == "fit":  # raised between steps
            self.save(trainer)
            if trainer.is_global_zero:
                again = f"uqhole fit --ckpt_path {self.path} --out {self.path.parents[1]}"
                own = needing_trust([self.config.model, self.config.data])
                again += f" --trust {as_flag(own)}" if own else ""
                print(f"uqhole: stopped by SIGTERM, and saved. Resume with: {again}", file=sys.stderr)

    def save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_at = time.monotonic()


class RunRecord(callbacks.Callback):
    """Adds the run's config to every checkpoint, a user's ``ModelCheckpoint``'s too.

    A resumed run has trained for ``seconds`` already, and ``overrides`` win over its optimiser's state.
    """

    ignores_weights = True

    def __init__(
        self,
        config: Config,
        data: DataModule,
        seconds: float,
        overrides: dict[str, Any],
    ) -> None:
        self.config, self.data, self.overrides = config, data, overrides
        self._started = time.perf_counter() - seconds

    def facts(self, trainer: Trainer) -> dict[str, Any]:
        """Return what ``metrics.json`` says about the training so far."""
        method: Any = trainer.lightning_module
        return {
            "val_size": len(self.data.training.val),
            "steps": trainer.global_step,
            "train_loss": method.train_loss,
            "fit_seconds": time.perf_counter() - self._started,
        }

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[RUN] = {
            "format": FORMAT,
            "config": self.config.plain(),
            "training": self.facts(trainer),
        }

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fit_loop.restarted_mid_epoch:  # for which Lightning calls no hook
            batches: Any = trainer.train_dataloader
            pl_module.on_train_epoch_start()
            batches.done = trainer.fit_loop.epoch_loop.batch_progress.current.completed
        for group in trainer.optimizers[0].param_groups:
            group.update(self.overrides)
