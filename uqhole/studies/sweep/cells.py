"""Names a sweep's cell by a key, runs it in a worker, and stores what comes back."""

import os
import re
import shutil
import warnings
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from uqhole.config.interactive import InteractiveCode
from uqhole.config.resolved import Config
from uqhole.config.source import source_digest
from uqhole.errors import UserError, UserNotice, require
from uqhole.metrics.promise import Means
from uqhole.runs.jobs.axes import value_text
from uqhole.runs.jobs.keys import code_digest, key_of
from uqhole.runs.trainer import quiet_lightning
from uqhole.runs.training import Fit
from uqhole.storage import runs as results
from uqhole.storage.estimators import foreign_names, is_packed
from uqhole.storage.files import is_whole_csv, is_whole_json, read_json, replacing, writing
from uqhole.storage.ledger import EVENTS
from uqhole.storage.means import read_means, write_means

CellJob = tuple["Cell", bool, InteractiveCode]
"""A cell, whether it keeps its checkpoint, and the typed-in code that it needs."""
AnyFit = TypeVar("AnyFit", bound=Fit)
CURVES = f"curves{EVENTS}"  # a cell's events, under a name that TensorBoard passes over
_DECIDES_NUMBERS = (
    *("adapters", "backbones", "config", "core", "data", "likelihoods"),
    *("methods", "metrics", "model", "posteriors", "runs"),
)
# Where things are kept and what is shown. The data counts by its content.
_DECIDES_NOTHING = {
    "trainer": ("enable_progress_bar", "enable_checkpointing", "enable_model_summary", "default_root_dir"),
    "data": ("root", "predict", "workers"),
}


@dataclass(frozen=True)
class Cell:
    variant: str
    point: dict[str, Any]
    config: Config
    key: str
    train_size: int
    parameters: int
    seconds: float
    is_verified: bool = True
    training_key: str | None = None
    """Cells that have the same one may train together."""
    reference: "Cell | None" = None
    is_trial: bool = False
    """Whether it may be fitted in memory."""

    @property
    def seed(self) -> int:
        return self.config.seed_everything

    @property
    def label(self) -> str:
        options = [f"{option}={value_text(value)}" for option, value in self.point.items()]
        return ", ".join([self.variant, *options, f"seed {self.seed}"])

    @property
    def run_name(self) -> Path:
        options = ", ".join(f"{o.rpartition('.')[2]}={value_text(value)}" for o, value in self.point.items())
        parts = (self.variant, options, f"seed {self.seed}")
        return Path(*(re.sub(r"[^\w =,+\[\].-]|^\.", "_", part)[:60].rstrip(". ") for part in parts))


def plugin_digests(config: Any, option: str = "") -> list[str]:
    """Hash the source of each class in a config that is not ours or PyTorch's."""
    if isinstance(config, list):
        return [digest for item in config for digest in plugin_digests(item)]
    if isinstance(config, dict):
        return [digest for key in sorted(config, key=str) for digest in plugin_digests(config[key], key)]
    if not isinstance(config, str) or config.startswith(("uqhole.", "torch.")):
        return []
    if is_packed(config):
        return plugin_digests([{"class_path": name} for name in foreign_names(config)])
    if option in ("class_path", "backbone", "optimizer", "scheduler"):  # the last three may name a function
        with suppress(UserError):  # or be a plugin's own option, and name nothing
            return [source_digest(config)]
    return []


def cell_key(config: Config, data_digests: list[str], code_digests: list[str]) -> str:
    """Hash all that decides a cell's result."""
    trainer = {k: v for k, v in config.trainer.items() if k not in _DECIDES_NOTHING["trainer"]}
    data = {k: v for k, v in config.data.get("init_args", {}).items() if k not in _DECIDES_NOTHING["data"]}
    deciding = replace(config, trainer=trainer, data=config.data | {"init_args": data}, checkpoint_seconds=0)
    return key_of(deciding.plain(), data_digests, code_digests, code_digest(_DECIDES_NUMBERS))


def run_cell(job: CellJob) -> dict[str, bytes]:
    """Fit a cell, keeping its checkpoint or not, and return its folder's files. Runs in a worker."""
    cell, keep_checkpoint, _ = job
    with quiet_lightning():
        return executed(prepared_run(Fit, cell, keep_checkpoint))


def prepared_run(kind: type[AnyFit], cell: Cell, keep_checkpoint: bool) -> AnyFit:
    warnings.simplefilter("ignore", UserNotice)  # the sweep shows them once, from the metrics
    run = kind(cell.config)
    require(
        cell_key(cell.config, run.data.fingerprint(), plugin_digests(cell.config.plain())) == cell.key,
        "The worker's data, plugins, uqhole or PyTorch differ from those that the sweep began with. "
        "Make them the same, and run the sweep again.",
    )
    asks = ("check_val_every_n_epoch", "val_check_interval", "limit_val_batches")
    if all(run.options[name] is None for name in asks):
        run.options["limit_val_batches"] = 0
    run.options |= {"enable_progress_bar": False, "enable_checkpointing": keep_checkpoint}
    return run


def executed(run: Fit) -> dict[str, bytes]:
    with TemporaryDirectory(prefix="uqhole-") as scratch:
        run.execute(folder := Path(scratch), figures=False)
        if panel := run.latest.panel:
            write_means(folder, Means.of(panel, run.method.scoring.promise, run.data.testing["test"].index))
        return files_in(folder)


def files_in(folder: Path) -> dict[str, bytes]:
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def run_names(cells: list[Cell]) -> dict[str, Path]:
    """Name each cell's TensorBoard run. Those that read alike are told apart by their keys."""
    names: dict[Path, str] = {}
    for cell in cells:
        taken = names.get(cell.run_name, cell.key) != cell.key
        names[cell.run_name / cell.key if taken else cell.run_name] = cell.key
    return {key: name for name, key in names.items()}


@dataclass
class CellStore:
    """Keeps a sweep's ``cells/``. A cell among ``checkpoints`` is not done until it has its own.

    TensorBoard names a run by its folder, so a cell's events are copied to the folder that ``runs`` gives it.
    """

    folder: Path
    checkpoints: Container[str] = ()
    runs: dict[str, Path] = field(default_factory=dict)
    unit: str = "cells"

    def path(self, key: str) -> Path:
        return self.folder / "cells" / key

    def has(self, name: str) -> bool:
        folder = self.path(name)
        if not is_whole_json(folder / results.METRICS):
            return False
        metrics = read_json(folder / results.METRICS)
        return (
            is_whole_csv(folder / results.SCORES, metrics.get("score_rows"))
            and ("test_size" not in metrics or read_means(folder) is not None)
            and (name not in self.checkpoints or (folder / results.CHECKPOINT).is_file())
        )

    def put(self, name: str, result: dict[str, bytes]) -> None:
        """Write the files, and last the one that marks the cell as done."""
        folder = self.path(name)
        with writing(folder):
            (folder / results.METRICS).unlink(missing_ok=True)
        # Training, testing and the closing entry each write a file of events. Such files can be joined.
        events = [content for file, content in sorted(result.items()) if file.endswith(EVENTS)]
        result = {file: content for file, content in result.items() if not file.endswith(EVENTS)}
        result |= {CURVES: b"".join(events)} if events else {}
        for file in sorted(result, key=lambda file: file == results.METRICS):
            require(
                (folder / file).resolve().is_relative_to(folder.resolve()), f"A worker sent the path {file}."
            )
            with replacing(folder / file) as scratch:
                scratch.write_bytes(result[file])
        self.show(name)

    def show(self, name: str) -> None:
        if name in self.runs and (curves := self.path(name) / CURVES).is_file():
            events = self.folder / "tensorboard" / self.runs[name] / f"events.out.tfevents.{name}{EVENTS}"
            with replacing(events) as scratch:
                shutil.copyfile(curves, scratch)

    def show_only_these(self) -> None:
        """Drop the copies of any other cells' events."""
        with writing(self.folder):
            for events in list(self.folder.glob(f"tensorboard/*/**/events.out.tfevents.{'?' * 16}{EVENTS}")):
                events.unlink()
                with suppress(OSError):  # a folder that holds more
                    os.removedirs(events.parent)
        for name in self.runs:
            self.show(name)
