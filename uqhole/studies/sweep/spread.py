"""The spread of epistemic uncertainty over examples, which the box plots show."""

from pathlib import Path

import pandas as pd
import torch

from uqhole.metrics.summaries import is_close
from uqhole.storage.files import read_csv
from uqhole.storage.runs import SCORES
from uqhole.studies.sweep.grid import entries

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
COLUMNS = ["variant", "parameters", "train_size", "group", "mean", *QUANTILES]


def _groups(scores: pd.DataFrame) -> dict[str, pd.Series]:
    test = scores[scores["set"] == "test"]
    if "error" in test:  # several targets
        correct = is_close(torch.tensor(test["error"].to_numpy())).numpy()
    elif test["confidence"].isna().all():  # regression
        errors = test["label"].astype(float) - test["prediction"].astype(float)
        correct = is_close(torch.tensor(errors.abs().to_numpy())).numpy()
    else:
        correct = test["label"] == test["prediction"]
    familiar = {"ID-all": test}
    if "error" in test or (test["label"] != "").all():
        familiar |= {"ID-good": test[correct], "ID-mis": test[~correct]}
    others = {f"OOD {name}": rows for name, rows in scores.groupby("set", sort=False) if name != "test"}
    return {name: rows["epistemic"] for name, rows in (familiar | others).items() if len(rows)}


def spread(results: pd.DataFrame, cells: Path) -> pd.DataFrame:
    """Quantiles for each variant's largest model at each training size, with the seeds pooled."""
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
