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
from uqhole.experiment.evaluation import Evaluation
from uqhole.experiment.parser import Config
from uqhole.experiment.yaml_text import read_yaml
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.runs.files import replacing, write_csv, write_json, writing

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


def is_unfinished(folder: Path, config: Config) -> bool:
    """Whether this same run began in the folder and did not end."""
    return (
        not (folder / METRICS).exists()
        and (folder / CONFIG).is_file()
        and read_yaml(folder / CONFIG) == config
    )


def make_room(folder: Path, config: Config, overwrite: bool, source: Path | None) -> None:
    """Refuse to replace results unasked. The checkpoint ``source``, which this run reads, stays."""
    own = source is not None and source.resolve() == (folder / CHECKPOINT).resolve()
    present = [name for name in _RESULTS if (folder / name).exists()]
    continues = METRICS not in present and (own or is_unfinished(folder, config))
    require(
        overwrite or continues or not present,
        f"{folder} already holds {'a finished run' if METRICS in present else ', '.join(present)}. "
        "Choose another --out, or add --overwrite true to replace it.",
    )
    if overwrite:
        with writing(folder):
            for name in present:
                if not (own and name in (CHECKPOINT, "tensorboard")):
                    shutil.rmtree(folder / name) if name == "tensorboard" else (folder / name).unlink()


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
