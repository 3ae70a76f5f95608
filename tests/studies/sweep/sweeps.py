"""A sweep small enough to run in a test."""

from pathlib import Path

import pandas as pd
import yaml

from tests.helpers import SMALL

GRID = {"data.train_size": [24, 48], "model.backbone.hidden": [[4], [9]]}


def write_sweep(base=None, name="sweep.yaml", **keys):
    Path(name).write_text(
        yaml.safe_dump({"base": SMALL | (base or {}), "grid": GRID} | keys, sort_keys=False)
    )
    return ["sweep", "--config", name, "--out", "out"]


def results():
    return pd.read_csv("out/results.csv")


def finished_cells():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("cells/*/metrics.json")}
