"""The files of a run folder."""

import json
import shutil
import zipfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import uqhole
from uqhole.data.preprocessing import TargetCoding
from uqhole.errors import require
from uqhole.experiment.checkpoints import Checkpoint
from uqhole.experiment.evaluation import Evaluation
from uqhole.experiment.parser import Config
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.metrics.uncertainty import Scores
from uqhole.runs.files import is_our_yaml, read_csv, replacing, write_csv, write_json, writing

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
    return {"version/uqhole": uqhole.__version__} | {f"version/{name}": version(name) for name in libraries}


def interrupted(folder: Path, config: Config) -> Checkpoint | None:
    """The checkpoint of this same run, if it began in the folder and did not end."""
    if (folder / METRICS).exists() or not (folder / CHECKPOINT).exists():
        return None
    checkpoint = Checkpoint.read(folder / CHECKPOINT)
    return checkpoint if checkpoint.agrees_with(config, *config) else None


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
    require(not (folder / "findings.json").exists(), f"{folder} holds a BO study. Choose another --out.")
    with writing(folder):
        for path in (folder / name for name in present):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def score_rows(name: str, scores: Scores, index: Any, labels: Any, predictions: Any) -> pd.DataFrame:
    """One set's part of ``scores.csv``. Regression has no confidence."""
    # As objects, so that whole numbers stay whole beside another set's missing labels.
    columns = {"set": name, "index": index, "label": pd.Series(labels, range(len(index)), dtype=object)}
    numbers = {
        key: scores[key].numpy() if key in scores else np.nan for key in ("confidence", *UNCERTAINTIES)
    }
    return pd.DataFrame(columns | {"prediction": predictions} | numbers)


def _posthoc_columns(scores: Scores, targets: TargetCoding) -> dict[str, Any]:
    numbers = ("scaled_confidence", "lower", "upper", "conformal_size")
    columns: dict[str, Any] = {name: scores[name].numpy() for name in numbers if name in scores}
    if targets.scale and "scaled_total" in scores:
        columns["scaled_total"] = scores["scaled_total"].numpy()
    if "conformal_set" in scores:
        sets = (np.asarray(targets.classes)[inside].tolist() for inside in scores["conformal_set"].numpy())
        columns["conformal_set"] = [json.dumps(classes, ensure_ascii=False) for classes in sets]
    return columns


def evaluation_rows(evaluation: Evaluation, targets: TargetCoding, threshold: float | None) -> pd.DataFrame:
    tables = []
    for batches in (batches for batches in evaluation.batches if batches.name in evaluation.scores):
        scores = evaluation.scores[batches.name]
        examples = batches.examples[scores["row"]]
        labels = (
            examples.labels
            if batches.targets is None or not targets.classes
            else targets.names(scores["label"])
        )
        rows = score_rows(
            batches.name, scores, examples.index.numpy(), labels, targets.names(scores["prediction"])
        )
        rows = rows.assign(**_posthoc_columns(scores, targets))
        if batches.name == "predict":
            rows["flagged"] = None if threshold is None else rows["epistemic"] > threshold
        tables.append(rows if examples.files is None else rows.assign(file=examples.files))
    return pd.concat(tables)


def write_results(folder: Path, rows: pd.DataFrame, sets: dict[str, Scores], metrics: dict[str, Any]) -> None:
    write_csv(folder / SCORES, rows)
    if kept := {name: scores["samples"] for name, scores in sets.items() if "samples" in scores}:
        # Not np.savez, whose own keywords would clash with a set called "file".
        with replacing(folder / SAMPLES) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, samples in kept.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, samples.transpose(0, 1).contiguous().numpy())
    write_json(folder / METRICS, metrics)


def read_scores(path: Path) -> pd.DataFrame:
    """``scores.csv``, with labels as numbers if they all are, and otherwise as the user spelt them."""
    rows = read_csv(path, ["set", "label", "prediction", "file"])
    for column in ("label", "prediction"):
        with suppress(ValueError):
            rows[column] = pd.to_numeric(rows[column])
    return rows
