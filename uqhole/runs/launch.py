"""Starting ``fit``, ``validate``, ``test`` or ``predict``. Lightning is imported only where it has work."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from uqhole.config.settings import Settings, merge
from uqhole.errors import require
from uqhole.model.plain import is_plain
from uqhole.runs.serving import DATA_OPTIONS, SHARED_OPTIONS, serve
from uqhole.storage.checkpoints import Checkpoint

Command = Literal["fit", "validate", "test", "predict"]


def launch(
    command: Command,
    layers: Sequence[Settings],
    flags: Sequence[str] = (),
    inputs: Any = None,
    trained: Any = None,
) -> tuple[Path, dict[str, Any]]:
    """Run a command, and return its folder and its metrics.

    Args:
        layers: Its settings, of which later ones win.
        flags: Those in jsonargparse's own syntax.
        inputs: Rows in memory to predict, in the place of ``data.predict``.
        trained: The model that was mended, where the checkpoint does not hold it.
    """
    named = [layer["ckpt_path"] for layer in layers if layer.get("ckpt_path")]
    checkpoint = Checkpoint.read(Path(str(named[-1]))) if named else None
    if checkpoint and command != "fit" and not flags:
        others = set().union(*layers) - {*SHARED_OPTIONS, *DATA_OPTIONS["predict"]}
        if not checkpoint.run or (command == "predict" and not others and is_plain(checkpoint)):
            return serve(command, checkpoint, merge(*layers), inputs, trained)
    require(trained is None, "This checkpoint holds no model of uqhole.mend, so it takes no `trained`.")
    from uqhole.runs.configured import run_configured

    return run_configured(command, checkpoint, layers, flags, inputs)


def is_first_process() -> bool:
    """Say whether this is the process that writes and prints, as the latest Trainer saw it, if any."""
    utilities = sys.modules.get("lightning.pytorch.utilities")
    return not utilities or getattr(utilities.rank_zero_only, "rank", 0) == 0
