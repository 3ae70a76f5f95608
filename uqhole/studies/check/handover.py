"""Reads the chosen model's test figures, and copies that model to ``model/``."""

import filecmp
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from uqhole.config.trust import needing_trust
from uqhole.core.text import fold
from uqhole.data.corruptions import STRENGTHS, set_name
from uqhole.data.module import DataModule
from uqhole.data.readers.built_in import BUILT_IN
from uqhole.data.tables.dates import as_time
from uqhole.errors import require
from uqhole.methods.estimator import leaves_out_estimator
from uqhole.model.decisions.deferral import ErrorLimit
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import read_csv, read_json, replacing, writing
from uqhole.storage.ledger import FILES, LEDGER, Ledger, kept
from uqhole.storage.runs import CHECKPOINT, CONFIG, METRICS, SAMPLES, SCORES

MODEL, WEIGHTS = "model", "weights.pt"
SYNTHETIC = (
    "noise_",
    "rotation_",
    "shuffled_columns",
    "held_out_",
    *(set_name(kind, "") for kind in STRENGTHS),
)
PERIODS, FEWEST_A_PERIOD = 8, 20


def _covered(rows: pd.DataFrame) -> pd.Series | None:
    if "covered" in rows:  # the share of several targets
        return rows["covered"].reset_index(drop=True)
    if "conformal_set" in rows:
        sets = ([str(name) for name in json.loads(inside)] for inside in rows["conformal_set"])
        return pd.Series([label in inside for label, inside in zip(rows["label"], sets, strict=True)])
    if "conformal_size" not in rows:
        return None
    return pd.to_numeric(rows["label"]).between(rows["lower"], rows["upper"]).reset_index(drop=True)


def _on_labelled(rows: pd.DataFrame, classes: list[Any] | None) -> dict[str, Any] | None:
    """Measure the score and the coverage on those of an OOD set's rows that have a known label."""
    if "label" not in rows:
        return None
    labels = rows["label"] if classes else pd.to_numeric(rows["label"], errors="coerce")
    known = labels.isin(list(map(str, classes))) if classes else labels.notna()
    rows, labels = rows[known], labels[known]
    if len(rows) < FEWEST_A_PERIOD:
        return None
    if classes:
        correct = rows["prediction"] == labels
        found = {"accuracy": correct.mean(), "balanced_accuracy": correct.groupby(labels).mean().mean()}
    else:
        errors = pd.to_numeric(rows["prediction"]) - labels
        found = {"r2": 1 - (errors**2).mean() / (labels.var(ddof=0) or 1)}
    covered = _covered(rows)
    return found | {"rows": len(rows), "coverage": None if covered is None else covered.mean()}


def _over_time(test: pd.DataFrame, times: np.ndarray, are_dates: bool) -> list[dict[str, Any]]:
    count, periods = min(max(len(times) // FEWEST_A_PERIOD, 1), PERIODS), []
    for rows in np.array_split(times.argsort(kind="stable"), count):
        first = times[rows[0]]
        start = str(as_time(first)).removesuffix(" 00:00:00") if are_dates else f"{first:g}"
        coverage, flagged = test[["covered", "flagged"]].iloc[rows].mean()
        periods.append({"start": start, "rows": len(rows), "coverage": coverage, "flagged": flagged})
    return periods


def _threshold(model: Path) -> float | None:
    return Checkpoint.read(model / CHECKPOINT).record["calibration"]["threshold"]


def _deferral(metrics: dict[str, Any]) -> str | None:
    return (limit := metrics.get("error_limit")) and str(ErrorLimit(**limit))


def about_refit(model: Path) -> dict[str, Any]:
    """Read what sets the shipped model apart from the fit that was tested."""
    metrics = read_json(model / METRICS)
    return {
        "train_size": metrics["train_size"],
        "val_size": metrics["score_rows"],
        "threshold": _threshold(model),
        "deferral": _deferral(metrics),
    }


def _on_two_classes(cell: Path, positive: Any) -> dict[str, float]:
    """Measure the AUROC and the ``positive`` class's recall, if the test rows have both classes."""
    test = read_csv(cell / SCORES, ["set", "label", "prediction"]).query("set == 'test'")
    is_positive = test["label"] == str(positive)
    if is_positive.nunique() < 2:
        return {}
    return {
        "auroc": float(roc_auc_score(is_positive, test[f"p_{positive}"])),
        "recall": float((test["prediction"][is_positive] == str(positive)).mean()),
    }


def figures_on_test(cell: Path, positive: Any) -> dict[str, Any]:
    """Read a run's test scores, with those of any ``positive`` class, and novelty's AUROC on each OOD set."""
    metrics = read_json(cell / METRICS)
    found = {name: metrics.get(f"test/{name}") for name in ("accuracy", "balanced_accuracy", "r2", "nll")}
    found |= {name: metrics[f"test/{name}"] for name in ("dice", "quality") if f"test/{name}" in metrics}
    found |= {"rows": metrics["test_size"], "train_size": metrics["train_size"], "cell": cell.name}
    found |= {
        "coverage": metrics.get("test/conformal_coverage"),
        "deferral": _deferral(metrics),
        "set_size": metrics.get("test/conformal_size"),
    }
    if positive is not None:
        found |= _on_two_classes(cell, positive)
    aurocs = [key for key in metrics if key.startswith("ood/") and key.endswith("/auroc_novelty")]
    return found | {"detection": {key.split("/")[1]: metrics[key] for key in aurocs}}


def figures_in_use(model: Path, data: DataModule) -> dict[str, Any]:
    """Measure what a model flags, and its coverage by class, over time and on labelled OOD files."""
    scores = read_csv(model / SCORES, ["set", "label", "prediction", "conformal_set"])
    scores = scores[~scores["set"].str.startswith(SYNTHETIC)]
    sets = {str(name): rows for name, rows in scores.groupby("set", sort=False)}
    names = {"test": "the test examples", "held_out": "the held-out classes"}
    test, covered, times = sets["test"], _covered(sets["test"]), data.testing["test"].times
    columns, on_ood = data.preparation.columns, {}
    found: dict[str, Any] = {
        "threshold": _threshold(model),
        "flagged": {names.get(name, name): rows["flagged"].mean() for name, rows in sets.items()},
        "coverage_by_class": {},
        "over_time": [],
    }
    if covered is not None and data.classes:
        counts = covered.groupby(test["label"].to_numpy()).agg(covered="sum", rows="size")
        found["coverage_by_class"] = {str(label): row.to_dict() for label, row in counts.iterrows()}
    if covered is not None and times is not None:
        are_dates = bool(columns and fold(columns.time or "") in columns.dates)
        found["over_time"] = _over_time(test.assign(covered=covered.to_numpy()), times, are_dates)
    if times is not None and not data.classes and "label" in test:
        errors = pd.to_numeric(test["prediction"]) - pd.to_numeric(test["label"])
        found["bias"], found["error_std"] = errors.mean(), errors.std()
    for name, rows in sets.items():
        if name not in (*names, *BUILT_IN) and (figures := _on_labelled(rows, data.classes)):
            on_ood[name] = figures
    return found | {"on_ood": on_ood}


def imports_of(folder: Path) -> list[str]:
    """List the user's classes that the check's model needs."""
    path = folder / MODEL / CHECKPOINT
    return needing_trust(Checkpoint.read(path).entry) if path.is_file() else []


def clear_model(folder: Path) -> None:
    """Remove an earlier check's model, whose original stays in ``cells/``. Anything else there is refused."""
    model = folder / MODEL
    ledger = Ledger(model)
    ledger.begin("run")
    checkpoint = model / CHECKPOINT
    require(
        not checkpoint.exists()
        or any(filecmp.cmp(checkpoint, c, False) for c in folder.glob(f"cells/*/{CHECKPOINT}")),
        f"{model} holds a model that no check made. Move it, or choose another --out.",
    )
    if (model / LEDGER).is_file():
        with writing(model):
            ledger.remove(*FILES["run"], WEIGHTS)
            (model / LEDGER).unlink()
        for empty in (model / "checkpoints", model / "figures", model):
            with suppress(OSError):  # it holds something of the user's
                empty.rmdir()


def can_predict(cell: Path) -> bool:
    """Say whether a cell's checkpoint has all of its model, which one that holds training data has not."""
    return not leaves_out_estimator(Checkpoint.read(cell / CHECKPOINT).content["state_dict"])


def hand_over(cell: Path, folder: Path) -> Path:
    model = folder / MODEL
    with writing(model):
        model.mkdir(exist_ok=True)
    with kept(model) as ledger:
        ledger.begin("run")
        for name in (CONFIG, CHECKPOINT, SCORES, SAMPLES, METRICS, WEIGHTS):
            if (cell / name).is_file():
                with replacing(model / name) as scratch:
                    shutil.copyfile(cell / name, scratch)
    return model
