"""Building the Trainer for one run."""

import logging
import math
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.rank_zero import rank_zero_only as fabric_rank_zero_only
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from uqhole.errors import UserError, require
from uqhole.runs.callbacks.checkpoints import CheckpointWriter
from uqhole.runs.callbacks.progress import StageProgress
from uqhole.runs.cluster import PLACEMENT, RequeueingConnector, with_environment
from uqhole.storage.ledger import EVENTS, current

VALIDATIONS = 10
# Lightning's advice on what this package does on purpose.
_NEEDLESS_WARNINGS = (
    r".*smaller than the logging interval",
    r".*LeafSpec",
    r".*module\(s\) in eval mode",
    r"The `srun` command is available",
    r".*sync_dist=True",
    r".*DistributedSampler",
    r".*infer the batch indices",
    r".*Total length of .* is zero",
    r".*overridden `transfer_batch_to_device`",
)


def settle_rank(options: dict[str, Any]) -> torch.device:
    """Ask a Trainer, and return its device. ``RANK`` or ``SLURM_PROCID`` alone do not make one of many."""
    return new_trainer({name: options[name] for name in PLACEMENT} | {"barebones": True}).strategy.root_device


def new_trainer(options: dict[str, Any]) -> Trainer:
    try:
        trainer = Trainer(**with_environment(options))
    except (ValueError, TypeError) as error:
        raise UserError(f"The Trainer's options do not work: {error}") from error
    rank_zero_only.rank = fabric_rank_zero_only.rank = trainer.global_rank  # type: ignore[attr-defined]
    return trainer


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's chatter, and turn its ways of stopping into ours."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings():
            for pattern in _NEEDLESS_WARNINGS:
                warnings.filterwarnings("ignore", pattern)
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
    except MisconfigurationException as error:
        raise UserError(f"The Trainer's options do not work: {error}") from error
    except SystemExit as stop:  # Lightning ends with status 0 on SIGTERM, and silently on Ctrl-C
        if isinstance(stop, SIGTERMException):
            raise SystemExit(128 + signal.SIGTERM) from None
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def check_options(options: dict[str, Any]) -> None:
    for name in ("max_epochs", "max_steps", "limit_train_batches", "limit_test_batches"):
        require(options[name] != 0, f"trainer.{name} is 0, which leaves nothing to do. Raise it.")
    accumulate, clip = options["accumulate_grad_batches"], options["gradient_clip_val"]
    clip_by = options["gradient_clip_algorithm"] or "norm"
    require(accumulate > 0, f"trainer.accumulate_grad_batches must be at least 1, not {accumulate}.")
    require((clip or 0) >= 0, f"trainer.gradient_clip_val cannot be negative: {clip}.")
    require(
        clip_by in ("norm", "value"), f"trainer.gradient_clip_algorithm is norm or value, not {clip_by!r}."
    )


def planned_epochs(options: dict[str, Any], steps_per_epoch: int) -> int:
    """Count the epochs that will run, or return 0 if only time or a callback ends them."""
    limits = [options["max_epochs"] or 0, math.ceil(options["max_steps"] / steps_per_epoch)]
    return min((limit for limit in limits if limit > 0), default=0)


def schedule_validation(options: dict[str, Any], epochs: int) -> None:
    """Plan about ten validations, unless the user chose; more would outweigh a small subset's training."""
    if options["check_val_every_n_epoch"] is None and not isinstance(options["val_check_interval"], int):
        options["check_val_every_n_epoch"] = max(round(epochs / VALIDATIONS), 1)


def build_trainer(options: dict[str, Any], folder: Path, ours: list[Callback]) -> Trainer:
    theirs = options["callbacks"] or []
    callbacks = [*ours, *(theirs if isinstance(theirs, list) else [theirs])]
    if options["enable_progress_bar"] is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(StageProgress())
    logger = options["logger"]
    if logger is None or logger is True:
        logger = TensorBoardLogger(folder, "tensorboard", "", default_hp_metric=False, filename_suffix=EVENTS)
        hparams = folder / "tensorboard" / logger.NAME_HPARAMS_FILE  # which it writes unless there is one
        if (ledger := current()) and not hparams.exists():
            ledger.record(hparams)
    chosen: dict[str, Any] = {
        "use_distributed_sampler": False,
        "enable_autolog_hparams": False,  # they are logged at the end, beside the metrics
        "callbacks": callbacks,
        "logger": logger,
        "default_root_dir": options["default_root_dir"] or folder,
    }
    trainer = new_trainer(options | chosen)
    trainer._checkpoint_connector = connector = RequeueingConnector(trainer)
    connector.folder = folder
    require(
        getattr(trainer.strategy, "_start_method", "popen") == "popen",
        "A strategy that spawns or forks cannot hand its results back. Use --trainer.strategy ddp.",
    )
    if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
        trainer.strategy.checkpoint_io = CheckpointWriter()
    return trainer
