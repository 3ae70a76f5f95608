"""From layers of settings to a finished run: what it inherits, where it goes, and whether it resumes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uqhole.config.parser import instantiate, parse
from uqhole.config.plugins import import_class
from uqhole.config.resolved import Config
from uqhole.config.settings import DEFAULTS, Settings, merge
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.errors import notify, require
from uqhole.experiment.cluster import from_first_process
from uqhole.experiment.inheritance import (
    as_mended,
    inherited_settings,
    interrupted,
    is_mended_by,
    require_trusted_run,
    stored_posthoc,
)
from uqhole.experiment.posthoc import PostHocPlan
from uqhole.experiment.run import Command, Run
from uqhole.experiment.testing import Mend, Predict, Test, Validate
from uqhole.experiment.trainer import is_first_process, quiet_lightning, settle_rank
from uqhole.experiment.training import Fit
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.folders import claimed
from uqhole.storage.runs import CHECKPOINT, make_room

SOURCES = ("dataset", "val", "test", "ood", "predict")
_RUNS: dict[Command, type[Run]] = {"fit": Fit, "validate": Validate, "test": Test, "predict": Predict}


def _anchored(source: Any) -> Any:
    if isinstance(source, list):
        return [_anchored(item) for item in source]
    if isinstance(source, str) and source not in BUILT_IN and Path(source).exists():
        return str(Path(source).absolute())
    return source


def resolve(layers: Sequence[Settings], flags: Sequence[str] = ()) -> Config:
    """The full config. Its paths are absolute, so that it repeats the run from any folder."""
    config = parse(merge(DEFAULTS, *layers), flags)
    data, model = config.data.get("init_args", {}), config.model.get("init_args", {})
    data |= {name: _anchored(data[name]) for name in SOURCES if name in data}
    if data.get("root"):
        data["root"] = str(Path(data["root"]).expanduser().absolute())
    if config.weights and "members" in model:
        model["members"] = len(config.weights)
    return replace(config, weights=_anchored(config.weights))


def launch(
    command: Command, layers: Sequence[Settings], flags: Sequence[str] = ()
) -> tuple[Path, dict[str, Any]]:
    """Run a command, and return its folder and its metrics."""
    named = [layer["ckpt_path"] for layer in layers if layer.get("ckpt_path")]
    checkpoint = Checkpoint.read(Path(str(named[-1])).expanduser()) if named else None
    inherited = inherited_settings(checkpoint) if checkpoint else {}
    # Building the user's Dataset might need training files that are gone, so predict does without if it can.
    sourceless = {key: value for key, value in inherited.items() if not key.startswith("data.source")}
    if checkpoint:
        require_trusted_run(checkpoint, layers, with_source=command != "predict")
    config = resolve([sourceless if command == "predict" else inherited, *layers], flags)
    if checkpoint and is_mended_by(checkpoint, config):
        require_trusted_run(checkpoint, layers, with_source=True)
        model = {"model": config.model["class_path"]}
        config = resolve([model | as_mended(inherited), *layers], flags)
    elif (
        command == "predict"
        and checkpoint
        and PostHocPlan.of(config)
        and not stored_posthoc(checkpoint, config)
    ):
        require_trusted_run(checkpoint, layers, with_source=True)
        config = resolve([inherited, *layers], flags)
    config = replace(
        config, ckpt_path=str(checkpoint.path.absolute()) if checkpoint and command != "fit" else None
    )
    require(
        checkpoint or command == "fit" or config.weights,
        f"{command} needs --ckpt_path RUN/{CHECKPOINT}, or your own --weights.",
    )
    if config.out and command == "fit" and not (checkpoint or config.overwrite):
        checkpoint = interrupted(Path(config.out).expanduser(), config)

    with quiet_lightning():
        settle_rank(instantiate("trainer", config.trainer | {"logger": False, "callbacks": None}))
        keeps_weights = (
            config.weights and import_class(config.model["class_path"]).capabilities.weights == "kept"
        )
        mends = command == "fit" and (keeps_weights or config.model.get("init_args", {}).get("mends"))
        run = (Mend if mends else _RUNS[command])(config, checkpoint)
        if not is_first_process():  # DDP starts this command again in each process, and only the first writes
            return from_first_process((Path(), run.execute(Path())), run.method.trainer)
        if command == "fit" and not config.out and "SLURM_JOB_ID" in os.environ:
            notify("Without --out, a requeued SLURM job starts afresh.")
        with claimed(config.out, command) as folder:
            _make_room(folder, command, config, checkpoint, run.mends_anew)
            return from_first_process((folder, run.execute(folder)), run.method.trainer)


def _make_room(folder: Path, command: Command, config: Config, read: Checkpoint | None, mends: bool) -> None:
    own = folder / CHECKPOINT
    continues = bool(read and read.path.resolve() == own.resolve() and not (mends and command == "fit"))
    require(
        command == "fit" or continues or not own.exists(),
        f"{folder} holds another model's checkpoint, which {command} does not replace. Choose another --out.",
    )
    data = config.data.get("init_args", {})
    inputs = [*(data.get(name) for name in SOURCES), *(data.get("ood") or ()), *(config.weights or ())]
    make_room(folder, "run", config.overwrite, [*inputs, read and read.path], continues)
