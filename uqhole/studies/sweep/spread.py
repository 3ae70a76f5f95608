"""Measures the spread of epistemic uncertainty over examples, which the box plots show."""

from pathlib import Path

import pandas as pd
import torch

from uqhole.metrics.summaries import is_close
from uqhole.storage.files import read_csv
from uqhole.storage.runs import SCORES
from uqhole.studies.sweep.grid import entries

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
COLUMNS = ["variant", "parameters", "train_size", "group", "mean", *QUANTILES]


def outcomes(rows: pd.DataFrame) -> dict[str, torch.Tensor]:
    """Read each row's ``error``, or whether its class is ``correct``, from one set of ``scores.csv``."""
    if "error" in rows:  # several targets
        return {"error": torch.tensor(rows["error"].to_numpy())}
    if (rows["label"] == "").any():
        return {}
    if "confidence" in rows and rows["confidence"].notna().any():
        return {"correct": torch.tensor((rows["label"] == rows["prediction"]).to_numpy())}
    errors = rows["label"].astype(float) - rows["prediction"].astype(float)
    return {"error": torch.tensor(errors.abs().to_numpy())}


def _groups(scores: pd.DataFrame) -> dict[str, pd.Series]:
    test = scores[scores["set"] == "test"]
    familiar = {"ID-all": test}
    if judged := outcomes(test):
        correct = (judged["correct"] if "correct" in judged else is_close(judged["error"])).numpy()
        familiar |= {"ID-good": test[correct], "ID-mis": test[~correct]}
    others = {f"OOD {name}": rows for name, rows in scores.groupby("set", sort=False) if name != "test"}
    return {name: rows["epistemic"] for name, rows in (familiar | others).items() if len(rows)}


def spread(results: pd.DataFrame, cells: Path) -> pd.DataFrame:
    """Tabulate quantiles for each variant's largest model at each training size, pooling the seeds."""
    rows = []
    for name, runs in entries(results):
        done = runs[runs["status"] == "done"]
        largest = done[done["parameters"] == done["parameters"].max()]
        for (parameters, size), repeats in largest.groupby(["parameters", "train_size"]):
            scores = pd.concat(
                read_csv(cells / key / SCORES, ["set", "label", "prediction"]) for key in repeats["cell"]
            )
            for group, values in _groups(scores).items():
                rows.append(
                    [name, parameters, size, group, values.mean(), *values.quantile([*QUANTILES.values()])]
                )
    return pd.DataFrame(rows, columns=COLUMNS)
