"""Names the files of a run's folder, makes room for them, and writes them."""

import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.errors import require
from uqhole.metrics.uncertainty import Scores
from uqhole.storage.files import replacing, write_csv, write_json, writing
from uqhole.storage.folders import ledger_of
from uqhole.storage.ledger import FILES, Kind
from uqhole.version import __version__

CONFIG = "config.yaml"
METRICS = "metrics.json"
SCORES = "scores.csv"
SAMPLES = "samples.npz"
EXAMPLES = "examples.png"
CHECKPOINT = "checkpoints/last.ckpt"


@cache
def library_versions() -> dict[str, str]:
    libraries = ("torch", "torchvision", "lightning", "torchmetrics", "numpy")
    return {"version/uqhole": __version__} | {f"version/{name}": version(name) for name in libraries}


def make_room(
    folder: Path, kind: Kind, overwrite: bool, inputs: Iterable[Any] = (), continues: bool = False
) -> None:
    """Clear away earlier results of this kind, if that was asked for or loses nothing.

    ``inputs`` are what the command reads. One that ``continues`` keeps the checkpoint and the curves.
    """
    ledger = ledger_of(folder)
    ledger.begin(kind)
    stays = ("figures/", CHECKPOINT, "tensorboard/") if continues else ("figures/",)
    patterns = [pattern for pattern in FILES[kind] if not pattern.startswith(stays)]
    doomed = {path.resolve(): path.relative_to(folder).as_posix() for path in ledger.recorded(*patterns)}
    for source in (source for source in inputs if isinstance(source, str | Path)):
        require(
            Path(source).expanduser().resolve() not in doomed,
            f"{source} is an input, and the results would replace it. Choose another --out.",
        )
    precious = [name for name in doomed.values() if not name.startswith((CONFIG, "tensorboard/"))]
    require(
        overwrite or not precious,
        f"{folder} already holds {'a finished run' if METRICS in precious else ', '.join(precious[:5])}. "
        "Choose another --out, or add --overwrite true to replace it.",
    )
    with writing(folder):
        ledger.remove(*patterns)


def make_room_beside(
    folder: Path,
    command: str,
    overwrite: bool,
    inputs: Iterable[Any],
    read: Path | None,
    replaces: bool = False,
) -> None:
    """Make room for a run that has ``read`` a checkpoint. If that is the folder's own, it stays.

    A run that ``replaces`` it with another model counts it as an input.
    """
    checkpoint = folder / CHECKPOINT
    continues = bool(read and read.resolve() == checkpoint.resolve() and not replaces)
    require(
        command == "fit" or continues or not checkpoint.exists(),
        f"{folder} holds another model's checkpoint, which {command} does not replace. Choose another --out.",
    )
    paths = [path for given in inputs for path in (given if isinstance(given, list) else [given])]
    make_room(folder, "run", overwrite, [*paths, read], continues)


def write_results(folder: Path, rows: pd.DataFrame, sets: dict[str, Scores], metrics: dict[str, Any]) -> None:
    write_csv(folder / SCORES, rows)
    if kept := {name: scores["samples"] for name, scores in sets.items() if "samples" in scores}:
        # Not np.savez, whose own keywords would clash with a set called "file".
        with replacing(folder / SAMPLES) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, samples in kept.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, samples.transpose(0, 1).contiguous().numpy())
    metrics["score_rows"] = len(rows)
    write_json(folder / METRICS, metrics)
