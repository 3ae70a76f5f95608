"""The files of a run folder."""

import shutil
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.errors import require
from uqhole.metrics.uncertainty import Scores
from uqhole.storage.files import is_our_yaml, replacing, write_csv, write_json, writing
from uqhole.version import __version__

CONFIG = "config.yaml"
METRICS = "metrics.json"
SCORES = "scores.csv"
SAMPLES = "samples.npz"
CHECKPOINT = "checkpoints/last.ckpt"
# metrics.json goes first, because its presence says that the run finished.
_RESULTS = (
    METRICS,
    SCORES,
    SAMPLES,
    "curve.csv",
    "simulation.json",
    "report.html",
    CHECKPOINT,
    "tensorboard",
    CONFIG,
)


@cache
def library_versions() -> dict[str, str]:
    libraries = ("torch", "torchvision", "lightning", "torchmetrics", "numpy")
    return {"version/uqhole": __version__} | {f"version/{name}": version(name) for name in libraries}


def make_room(folder: Path, overwrite: bool, source: Path | None) -> None:
    """Clear away an earlier run, if that was asked for or loses nothing. A checkpoint being read stays."""
    continues = source is not None and source.resolve() == (folder / CHECKPOINT).resolve()
    present = [name for name in _RESULTS if (folder / name).exists()]
    if continues:
        present = [name for name in present if name not in (CHECKPOINT, "tensorboard")]
    traces = (CONFIG, "tensorboard") if is_our_yaml(folder / CONFIG) else ()
    precious = [name for name in present if name not in traces]
    require(
        overwrite or not precious,
        f"{folder} already holds {'a finished run' if METRICS in present else ', '.join(precious)}. "
        "Choose another --out, or add --overwrite true to replace it.",
    )
    require(not (folder / "cells").exists(), f"{folder} holds a sweep. Choose another --out.")
    require(not (folder / "findings.json").exists(), f"{folder} holds a BO study. Choose another --out.")
    with writing(folder):
        for path in (folder / name for name in present):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def write_results(folder: Path, rows: pd.DataFrame, sets: dict[str, Scores], metrics: dict[str, Any]) -> None:
    write_csv(folder / SCORES, rows)
    if kept := {name: scores["samples"] for name, scores in sets.items() if "samples" in scores}:
        # Not np.savez, whose own keywords would clash with a set called "file".
        with replacing(folder / SAMPLES) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, samples in kept.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, samples.transpose(0, 1).contiguous().numpy())
    write_json(folder / METRICS, metrics)
