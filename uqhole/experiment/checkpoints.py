"""Checkpoints that alone rebuild a model, and load with ``weights_only=True``."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer, callbacks
from lightning.pytorch.plugins.io import TorchCheckpointIO

from uqhole.data.module import DataModule
from uqhole.description import DataDescription
from uqhole.errors import UserError, require
from uqhole.experiment.evaluation import Evaluation
from uqhole.experiment.parser import Config, parser
from uqhole.experiment.posthoc import PostHocPlan
from uqhole.experiment.settings import Settings, flatten
from uqhole.methods.base import Method
from uqhole.metrics.posthoc import PostHoc
from uqhole.runs.files import FORMAT, check_format, replacing

# These decide what is learnt, where the Trainer's other options decide only where and how it runs.
_INHERITED_FROM_TRAINER = (
    "max_epochs",
    "max_steps",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "limit_train_batches",
)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        require(path.is_file(), f"There is no checkpoint at {path}. A run keeps it in checkpoints/last.ckpt.")
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # damaged bytes raise errors of many types
            raise UserError(
                f"{path} is cut off, corrupt or not a uqhole checkpoint. Copy it again, or fit again."
            ) from error
        check_format(content.get("uqhole", {}).get("format") if isinstance(content, dict) else None, path)
        return cls(path, content)

    @property
    def record(self) -> dict[str, Any]:
        return self.content["uqhole"]

    @property
    def settings(self) -> Settings:
        """What a later command inherits."""
        config = self.record["config"]
        trainer = {name: config["trainer"][name] for name in _INHERITED_FROM_TRAINER}
        sections = {name: config[name] for name in ("seed_everything", "model", "data")}
        # Pinned, or a new seed would split the data afresh and test on rows that were trained on.
        data_seed = flatten(config).get("data.seed")
        data_seed = config["seed_everything"] if data_seed is None else data_seed
        return flatten(
            sections | asdict(PostHocPlan.of(config)) | {"trainer": trainer, "data.seed": data_seed}
        )

    def agrees_with(self, config: Config, *sections: str) -> bool:
        """Whether these sections are as stored. An option newer than the file counts as its default."""
        stored = self.record["config"]
        if all(stored.get(name) == config[name] for name in sections):
            return True
        with suppress(UserError):  # its plugins may be gone
            stored = parser().resolve(flatten(stored))
        return all(stored.get(name) == config[name] for name in sections)

    def posthoc(self, config: Config) -> PostHoc | None:
        """The stored temperature and conformal limit, if they are for this model and these options."""
        stored = self.record.get("posthoc")
        fits = stored and self.agrees_with(config, "model", *asdict(PostHocPlan()))
        return PostHoc(**self.record["posthoc"]) if fits else None

    @property
    def description(self) -> DataDescription:
        return DataDescription(**self.record["description"])

    def restore(self, method: Method) -> None:
        """Load the weights into a method that is built."""
        try:
            method.load_state_dict(self.content["state_dict"])
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the model that the options describe "
                f"({str(error).splitlines()[1].strip()[:200]}). Leave the model's options to the checkpoint."
            ) from error

    def changed_optimiser_options(self, config: Config) -> dict[str, Any]:
        """The options that must win over the stored optimiser's when training resumes."""
        then, now = self.settings, flatten(config)
        changed = {
            key: now.get(key)
            for key in then | now
            if key.startswith(("model.optimizer", "model.scheduler")) and now.get(key) != then.get(key)
        }
        require(
            not changed or ("model.optimizer" not in changed and not (now | then).get("model.scheduler")),
            f"{', '.join(changed)} cannot change when {self.path} resumes, because the optimiser's stored "
            "state depends on it. Keep the stored value, or start a new fit.",
        )
        return {key.removeprefix("model.optimizer."): value for key, value in changed.items()}


class CheckpointWriter(TorchCheckpointIO):
    """Writes beside the file and renames. Lightning's own makes two more copies on the way."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):  # a user's ModelCheckpoint, on a remote file system
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        with replacing(Path(path)) as scratch:
            try:
                torch.save(checkpoint, scratch)
            except RuntimeError as error:  # how PyTorch reports a full disk
                raise OSError(str(error).splitlines()[0]) from error


class Checkpointing(callbacks.Checkpoint):
    """Saves by elapsed time, at the end of an epoch so that resuming is exact."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self._saved_at = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        due = time.monotonic() - self._saved_at >= self.seconds
        if trainer.strategy.broadcast(due):
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_at = time.monotonic()


class Record(callbacks.Callback):
    """Adds what rebuilds the model to every checkpoint, a user's ``ModelCheckpoint``'s too."""

    def __init__(
        self, config: Config, data: DataModule, evaluation: Evaluation, resumed: Checkpoint | None
    ) -> None:
        self.config, self.data, self.evaluation = config, data, evaluation
        self.overrides = resumed.changed_optimiser_options(config) if resumed else {}
        self._started = time.perf_counter() - (resumed.record["training"]["fit_seconds"] if resumed else 0)

    def facts(self, trainer: Trainer) -> dict[str, Any]:
        """What ``metrics.json`` says about the training so far."""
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
        checkpoint["uqhole"] = {
            "format": FORMAT,
            "config": self.config,
            "description": asdict(self.data.description),
            "preprocessing": self.data.state_dict(),
            "threshold": self.evaluation.threshold,
            "posthoc": self.evaluation.posthoc and asdict(self.evaluation.posthoc),
            "training": self.facts(trainer),
        }

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for group in trainer.optimizers[0].param_groups:
            group.update(self.overrides)
