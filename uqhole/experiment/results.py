"""The files of a run folder."""

import shutil
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import uqhole
from uqhole.errors import require
from uqhole.experiment.checkpoints import Checkpoint
from uqhole.experiment.evaluation import Evaluation
from uqhole.experiment.parser import Config
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.runs.files import is_our_yaml, replacing, write_csv, write_json, writing

CONFIG = "config.yaml"
METRICS = "metrics.json"
SCORES = "scores.csv"
SAMPLES = "samples.npz"
CHECKPOINT = "checkpoints/last.ckpt"
# metrics.json goes first, because its presence says that the run finished.
_RESULTS = (METRICS, SCORES, SAMPLES, "report.html", CHECKPOINT, "tensorboard", CONFIG)


@cache
def library_versions() -> dict[str, str]:
    libraries = ("torch", "torchvision", "lightning", "torchmetrics", "numpy")
    return {"version/uqhole": uqhole.__version__} | {f"version/{name}": version(name) for name in libraries}


def interrupted(folder: Path, config: Config) -> Checkpoint | None:
    """The checkpoint of this same run, if it began in the folder and did not end."""
    if (folder / METRICS).exists() or not (folder / CHECKPOINT).exists():
        return None
    checkpoint = Checkpoint.read(folder / CHECKPOINT)
    return checkpoint if checkpoint.record["config"] == config else None


def make_room(folder: Path, overwrite: bool, source: Checkpoint | None) -> None:
    """Clear away an earlier run, if that was asked for or loses nothing. A checkpoint being read stays."""
    continues = source is not None and source.path.resolve() == (folder / CHECKPOINT).resolve()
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
    with writing(folder):
        for path in (folder / name for name in present):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _score_rows(evaluation: Evaluation) -> pd.DataFrame:
    tables = []
    for batches in evaluation.batches:
        if batches.name not in evaluation.scores:
            continue
        scores = evaluation.scores[batches.name]
        examples = batches.examples[scores["row"]]
        labels = examples.labels
        columns = {
            "set": batches.name,
            "index": examples.rows.numpy(),
            "label": pd.array([None] * len(examples) if labels is None else labels, dtype="Int64"),
            "prediction": np.asarray(batches.preprocessing.classes)[scores["prediction"].numpy()],
        }
        tables.append(
            pd.DataFrame(columns | {name: scores[name].numpy() for name in ("confidence", *UNCERTAINTIES)})
        )
    return pd.concat(tables)


def write_results(folder: Path, evaluation: Evaluation, metrics: dict[str, Any]) -> None:
    write_csv(folder / SCORES, _score_rows(evaluation))
    if evaluation.keep_samples:
        # Not np.savez, whose own keywords would clash with a set called "file".
        with replacing(folder / SAMPLES) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, scores in evaluation.scores.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, scores["samples"].transpose(0, 1).contiguous().numpy())
    write_json(folder / METRICS, metrics)
