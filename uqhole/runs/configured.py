"""From layers of settings to a run with a Trainer: what it inherits, and whether it resumes."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from uqhole.config.naming import path_of
from uqhole.config.parser import instantiate, parse
from uqhole.config.plugins import full_path
from uqhole.config.resolved import SOURCES, Config
from uqhole.config.settings import DEFAULTS, Settings, merge
from uqhole.config.trust import trusting
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.errors import notify, require
from uqhole.model.plan import PostHocPlan
from uqhole.runs.cluster import from_first_process
from uqhole.runs.inheritance import (
    as_run,
    inherited_settings,
    interrupted,
    require_trusted_run,
)
from uqhole.runs.launch import Command, is_first_process
from uqhole.runs.mending import MendRun, as_mended, mends_anew, trains_nothing
from uqhole.runs.run import Run
from uqhole.runs.testing import Predict, Test, Validate
from uqhole.runs.trainer import quiet_lightning, settle_rank
from uqhole.runs.training import Fit
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.folders import claimed
from uqhole.storage.runs import CHECKPOINT, make_room_beside

_RUNS: dict[Command, type[Run]] = {"fit": Fit, "validate": Validate, "test": Test, "predict": Predict}


def _anchored(source: Any) -> Any:
    if isinstance(source, list):
        return [_anchored(item) for item in source]
    if isinstance(source, str) and source not in BUILT_IN and Path(source).exists():
        return str(Path(source).absolute())
    return source


def resolve(layers: Sequence[Settings], flags: Sequence[str] = ()) -> Config:
    """Parse settings into the full config. Its paths are absolute, so that it works from any folder."""
    config = parse(merge(DEFAULTS, *layers), flags)
    data, model = config.data.get("init_args", {}), config.model.get("init_args", {})
    data |= {name: _anchored(data[name]) for name in SOURCES if name in data}
    if data.get("root"):
        data["root"] = str(Path(data["root"]).expanduser().absolute())
    if config.weights and "members" in model:
        model["members"] = len(config.weights)
    return replace(config, weights=_anchored(config.weights))


def _inheritance(
    command: Command, checkpoint: Checkpoint, layers: Sequence[Settings]
) -> tuple[Settings, bool]:
    """Return the settings that a trusted checkpoint hands on, and whether a new method wraps its method."""
    given = {key: value for layer in layers for key, value in layer.items()}
    inherited = inherited_settings(checkpoint)
    asked = full_path("model", given["model"]) if isinstance(given.get("model"), str) else None
    asked = asked or (path_of(given["model"]) if given.get("model") else None)
    require_trusted_run(checkpoint, layers, with_source=False)
    wraps = bool(asked) and mends_anew(checkpoint, str(asked))
    # Building the user's Dataset might need training files that are gone, so predict does without if it can.
    posthoc = [name for name in asdict(PostHocPlan()) if (inherited | given).get(name)]
    changes = any(key in posthoc or key.partition(".")[0] == "model" for key in given)
    if (
        command == "predict"
        and not wraps
        and not (posthoc and (changes or not checkpoint.record["calibration"]["posthoc"]))
    ):
        return {key: value for key, value in inherited.items() if not key.startswith("data.source")}, False
    require_trusted_run(checkpoint, layers, with_source=True)
    return as_mended(inherited, str(asked)) if wraps else inherited, wraps


def run_configured(
    command: Command,
    checkpoint: Checkpoint | None,
    layers: Sequence[Settings],
    flags: Sequence[str],
    inputs: Any,
) -> tuple[Path, dict[str, Any]]:
    """Run a command, and return its folder and its metrics. Its sources are settled, and then parsed once."""
    if checkpoint and not checkpoint.run:
        checkpoint = as_run(checkpoint, layers)
    inherited, wraps = _inheritance(command, checkpoint, layers) if checkpoint else ({}, False)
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

    with quiet_lightning(), trusting(config.trust):
        settle_rank(instantiate("trainer", config.trainer | {"logger": False, "callbacks": None}))
        kind = MendRun if trains_nothing(config, checkpoint) and command == "fit" else _RUNS[command]
        run = kind(config, checkpoint, wraps, inputs)
        if not is_first_process():  # DDP starts this command again in each process, and only the first writes
            return from_first_process((Path(), run.execute(Path())), run.trainer)
        if command == "fit" and not config.out and "SLURM_JOB_ID" in os.environ:
            notify("Without --out, a requeued SLURM job starts afresh.")
        with claimed(config.out, command) as folder:
            data, read = config.data.get("init_args", {}), checkpoint.path if checkpoint else None
            sources = [*(data.get(name) for name in SOURCES), config.weights]
            make_room_beside(folder, command, config.overwrite, sources, read, wraps and command == "fit")
            return from_first_process((folder, run.execute(folder)), run.trainer)
