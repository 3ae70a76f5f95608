"""Whether the mend has a hole of its own, on the grid of `configs/remedies/target.yaml`."""

from pathlib import Path

import yaml

import uqhole
from benchmarks.mending.tables import TABLES
from uqhole.config.recipes import recipes_folder

_TABLE = {"data.ood": [], "data.standardise_each": None, "data.split": "random", "data.val_size": 1000}
SETS = {
    "electricity": _TABLE | {"data.dataset": str(TABLES / "shifts/electricity.csv"), "data.target": "class"},
    "satimage": _TABLE | {"data.dataset": str(TABLES / "classes/satimage.csv"), "data.target": "class"},
    "MNIST": {},
    "CIFAR-10": {
        "data.dataset": "cifar10",
        "data.ood": ["svhn_test_first10000.mat"],
        "model.members": 3,  # since ten are slow on 3,072 inputs
    },
}


def sweeps(out: Path, names=tuple(SETS)):
    folder = recipes_folder() / "remedies"
    target = yaml.safe_load((folder / "target.yaml").read_text())
    config = {"base": str(folder / target["base"]), "grid": target["grid"], "seeds": target["seeds"]}
    config["variants"] = {"mend": target["variants"]["residual GP"]}
    for name in names:
        verdict = uqhole.sweep(config, SETS[name], out=out / name).diagnosis["variants"]["mend"]
        yield {"case": name} | {
            key: verdict[key] for key in ("data", "size", "promise", "retention", "overconfidence")
        }
