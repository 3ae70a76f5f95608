"""From layers of settings to a finished run: what it inherits, where it goes, and whether it resumes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uqhole.data.built_in import BUILT_IN
from uqhole.experiment import results
from uqhole.experiment.checkpoints import Checkpoint
from uqhole.experiment.parser import Config, parser
from uqhole.experiment.posthoc import PostHocPlan
from uqhole.experiment.run import Command, Run
from uqhole.experiment.settings import DEFAULTS, Settings, merge
from uqhole.experiment.trainer import is_first_process, quiet_lightning
from uqhole.runs.folders import claimed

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
    if weights := config["weights"]:
        config["weights"] = _anchored([weights] if isinstance(weights, str) else weights)
        if "members" in config["model"].get("init_args", {}):
            config["model"]["init_args"]["members"] = len(config["weights"])
    if data.get("root"):
        data["root"] = str(Path(data["root"]).expanduser().absolute())
    return config


def launch(
    command: Command, layers: Sequence[Settings], flags: Sequence[str] = ()
) -> tuple[Path, dict[str, Any]]:
    """Run a command, and return its folder and its metrics."""
    named = [layer["ckpt_path"] for layer in layers if layer.get("ckpt_path")]
    checkpoint = Checkpoint.read(Path(str(named[-1])).expanduser()) if named else None
    inherited = checkpoint.settings if checkpoint else {}
    # Building the user's Dataset might need training files that are gone, so predict does without if it can.
    sourceless = {key: value for key, value in inherited.items() if not key.startswith("data.source")}
    config = resolve([sourceless if command == "predict" else inherited, *layers], flags)
    if command == "predict" and checkpoint and PostHocPlan.of(config) and not checkpoint.posthoc(config):
        config = resolve([inherited, *layers], flags)
    out, overwrite = config.pop("out"), config.pop("overwrite")
    config["ckpt_path"] = str(checkpoint.path.absolute()) if checkpoint and command != "fit" else None

    if out and command == "fit" and not (checkpoint or overwrite):
        checkpoint = results.interrupted(Path(out).expanduser(), config)

    with quiet_lightning():
        run = Run(command, config, checkpoint)
        if not is_first_process():  # DDP starts this command again in each process, and only the first writes
            return Path(), run.execute(Path())
        with claimed(out, command) as folder:
            results.make_room(folder, overwrite, checkpoint)
            return folder, run.execute(folder)
