"""The chosen model: what it did on test data, and its copy in ``model/``."""

import filecmp
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.config.trust import needing_trust
from uqhole.errors import require
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import read_csv, read_json, replacing, writing
from uqhole.storage.ledger import FILES, LEDGER, Ledger, kept
from uqhole.storage.runs import CHECKPOINT, CONFIG, METRICS, SAMPLES, SCORES

MODEL = "model"
MADE = ("noise_", "rotation_", "shuffled_columns", "held_out_region")


def _coverage_by_class(test: pd.DataFrame) -> dict[str, dict[str, int]]:
    sets = ([str(name) for name in json.loads(inside)] for inside in test["conformal_set"])
    covered = pd.Series([label in inside for label, inside in zip(test["label"], sets, strict=True)])
    counts = covered.groupby(test["label"].to_numpy()).agg(covered="sum", rows="size")
    return {str(label): row.to_dict() for label, row in counts.iterrows()}


def figures_on_test(cell: Path) -> dict[str, Any]:
    """A run's scores, and its AUROC on each OOD set."""
    metrics = read_json(cell / METRICS)
    found = {name: metrics.get(f"test/{name}") for name in ("accuracy", "balanced_accuracy", "r2", "nll")}
    found |= {"rows": metrics["test_size"], "train_size": metrics["train_size"], "cell": cell.name}
    found |= {
        "coverage": metrics.get("test/conformal_coverage"),
        "set_size": metrics.get("test/conformal_size"),
    }
    aurocs = [key for key in metrics if key.startswith("ood/") and key.endswith("/auroc")]
    return found | {"detection": {key.split("/")[1]: metrics[key] for key in aurocs}}


def figures_in_use(model: Path) -> dict[str, Any]:
    """The share that it flags of the test set and of each real OOD set, and each class's coverage."""
    threshold = Checkpoint.read(model / CHECKPOINT).calibration["threshold"]
    scores = read_csv(model / SCORES, ["set", "label", "prediction", "conformal_set"])
    shares = scores["flagged"].groupby(scores["set"], sort=False).mean()
    names = {"test": "the test examples", "held_out": "the held-out classes"}
    flagged = {names.get(n, n): share for n, share in shares.items() if not str(n).startswith(MADE)}
    by_class = _coverage_by_class(scores[scores["set"] == "test"]) if "conformal_set" in scores else {}
    return {"threshold": threshold, "flagged": flagged, "coverage_by_class": by_class}


def imports_of(folder: Path) -> list[str]:
    """The user's own classes that the check's model needs."""
    path = folder / MODEL / CHECKPOINT
    return needing_trust(Checkpoint.read(path).method) if path.is_file() else []


def clear_model(folder: Path) -> None:
    """Remove an earlier check's model, whose original stays in ``cells/``. Anything else there is refused."""
    model = folder / MODEL
    ledger = Ledger(model)
    ledger.begin("run")
    own = model / CHECKPOINT
    require(
        not own.exists() or any(filecmp.cmp(own, c, False) for c in folder.glob(f"cells/*/{CHECKPOINT}")),
        f"{model} holds a model that no check made. Move it, or choose another --out.",
    )
    if (model / LEDGER).is_file():
        with writing(model):
            ledger.remove(*FILES["run"])
            (model / LEDGER).unlink()
        for empty in (model / "checkpoints", model / "figures", model):
            with suppress(OSError):  # it holds something of the user's
                empty.rmdir()


def hand_over(cell: Path, folder: Path) -> Path:
    model = folder / MODEL
    with writing(model):
        model.mkdir(exist_ok=True)
    with kept(model) as ledger:
        ledger.begin("run")
        for name in (CONFIG, CHECKPOINT, SCORES, SAMPLES, METRICS):
            if (cell / name).is_file():
                with replacing(model / name) as scratch:
                    shutil.copyfile(cell / name, scratch)
    return model
