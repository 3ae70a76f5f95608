"""From layers of settings to a finished run: what it inherits, where it goes, and whether it resumes."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from uqhole.data.sources import BUILT_IN
from uqhole.experiment import results
from uqhole.experiment.checkpoints import Checkpoint
from uqhole.experiment.parser import Config, parser
from uqhole.experiment.run import Command, Run
from uqhole.experiment.settings import DEFAULTS, Settings, merge
from uqhole.experiment.trainer import is_first_process, quiet_lightning
from uqhole.runs.folders import fresh_folder, locked

_SOURCES = ("dataset", "test", "ood", "predict")


def _anchored(source: Any) -> Any:
    if isinstance(source, list):
        return [_anchored(item) for item in source]
    if isinstance(source, str) and source not in BUILT_IN and Path(source).exists():
        return str(Path(source).absolute())
    return source


def resolve(layers: Sequence[Settings], flags: Sequence[str] = ()) -> Config:
    """The full config. Its paths are absolute, so that it repeats the run from any folder."""
    config = parser().resolve(merge(DEFAULTS, *layers), flags)
    data = config["data"].get("init_args", {})
    data |= {name: _anchored(data[name]) for name in _SOURCES if name in data}
    if data.get("root"):
        data["root"] = str(Path(data["root"]).expanduser().absolute())
    return config


def launch(
    command: Command, layers: Sequence[Settings], flags: Sequence[str] = ()
) -> tuple[Path, dict[str, Any]]:
    """Run a command, and return its folder and its metrics."""
    named = [layer["ckpt_path"] for layer in layers if layer.get("ckpt_path")]
    checkpoint = Checkpoint.read(Path(str(named[-1])).expanduser()) if named else None
    config = resolve([checkpoint.settings if checkpoint else {}, *layers], flags)
    out, overwrite = config.pop("out"), config.pop("overwrite")
    config["ckpt_path"] = str(checkpoint.path.absolute()) if checkpoint and command != "fit" else None

    folder = Path(out).expanduser() if out else None
    if folder and command == "fit" and not (checkpoint or overwrite):
        last = folder / results.CHECKPOINT
        if last.exists() and results.is_unfinished(folder, config):
            checkpoint = Checkpoint.read(last)

    with quiet_lightning(), ExitStack() as held:
        run = Run(command, config, checkpoint)
        # DDP starts this command again in each process, and only the first writes.
        if is_first_process():
            folder = folder or fresh_folder(command)
            held.enter_context(locked(folder))
            results.make_room(folder, config, overwrite, checkpoint.path if checkpoint else None)
        folder = folder or Path("logs")
        return folder, run.execute(folder)
