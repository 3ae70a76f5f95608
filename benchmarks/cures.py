"""Prints the tables of docs/cures.md that no sweep gives. Finished runs in --out are not done again.

It reads the data sets under $UQHOLE_DATA, with the UCI files in its folder ``tables``.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import uqhole
from uqhole.config.recipes import recipes_folder
from uqhole.data.sources import default_root

TABLES = default_root() / "tables"
SVHN = "svhn_test_first10000.mat"
SPLITS = {"yacht": 5, "concrete": 20, "energy": 5, "wine_red": 20, "power": 5, "kin8nm": 5}
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
QUIET = {"trainer.enable_progress_bar": False, "trainer.logger": False, "trainer.limit_val_batches": 0}
Rows = Iterator[dict[str, Any]]


def fitted(folder: Path, options: dict[str, Any], config: Path | None = None) -> dict[str, Any]:
    if not (folder / "metrics.json").exists():
        uqhole.fit(config, QUIET | options | {"overwrite": True}, out=folder)
    return json.loads((folder / "metrics.json").read_text())


def three_ways(folder: Path, case: str, options: dict[str, Any], config: Path | None = None) -> Rows:
    """The plain ensemble, that same run mended, and Langevin chains."""
    plain = folder / "ensemble"
    mend = {"ckpt_path": plain / "checkpoints/last.ckpt", "model": "ResidualGP"}
    runs = {
        "ensemble": fitted(plain, options, config),
        "residual GP": fitted(folder / "inputs", mend),
        "residual GP on features": fitted(folder / "features", mend | {"model.on": "features"}),
        "Langevin": fitted(folder / "langevin", options | {"model": "LangevinEnsemble"}, config),
    }
    return (metrics | {"case": case, "method": name} for name, metrics in runs.items())


def uci(out: Path, most: int = 20) -> Rows:
    """On the splits of Hernández-Lobato and Adams (2015). Each split comes before any later one."""
    options = {"model": "LangevinEnsemble", "model.backbone.hidden": [50, 50], "data.task": "regression"}
    options |= {"data.val_size": 0, "trainer.enable_checkpointing": False}
    for split in range(most):
        for name in (name for name, count in SPLITS.items() if split < count):
            table = np.loadtxt(TABLES / f"uci/{name}.txt")
            rows = np.loadtxt(TABLES / f"uci/{name}.test_rows").astype(int)[split]
            train, test = ((part[:, :-1], part[:, -1]) for part in (np.delete(table, rows, 0), table[rows]))
            data = {"data.dataset": train, "data.test": test, "seed_everything": split + 1}
            yield fitted(out / f"{name}-{split}", options | data) | {"case": name}


def diabetes(out: Path) -> Rows:
    for seed in (1, 2, 3):
        yield from three_ways(
            out / str(seed), "diabetes", {"data.dataset": "diabetes", "seed_everything": seed}
        )


def shifts(out: Path) -> Rows:
    """Trained at one hospital, or on one colour of wine. Columns that give the hospital away are left out."""
    hospitals = {}
    for name in ("cleveland", "hungarian", "switzerland", "va"):
        table = pd.read_csv(
            TABLES / f"heart_disease/processed.{name}.data", names=HEART.split(), na_values="?"
        )
        hospitals[name] = table.assign(target=table["num"] > 0).drop(columns=["num", "ca", "thal", "chol"])
    wines = {}
    for colour in ("white", "red"):
        table = pd.read_csv(TABLES / f"wine_quality/winequality-{colour}.csv", header=None).drop_duplicates()
        wines[colour] = table.assign(target=table[11] > 5).drop(columns=11).rename(columns=str)
    for case, (home, *others) in {"heart": hospitals.items(), "wine": wines.items()}.items():
        for seed in (1, 2, 3):
            data = {"data.dataset": home[1], "data.ood": dict(others), "seed_everything": seed}
            yield from three_ways(out / f"{case}-{seed}", case, data)


def all_of_mnist(out: Path) -> Rows:
    return three_ways(out, "all of MNIST", {"seed_everything": 1}, recipes_folder() / "mnist/ensemble.yaml")


def features(out: Path) -> Rows:
    """Of 3,000 CIFAR-10 images to train on, and of 1,500 each to test and from SVHN, at 96 pixels."""
    data = uqhole.DataModule("cifar10", ood=[SVHN], train_size=3000, test_size=1500, ood_size=1500, seed=0)
    parts = (data.training.train, *data.testing.values())
    train, test, odd = ((part.inputs.numpy(), part.labels) for part in parts)
    options = {"data.dataset": train, "data.test": test, "data.ood": {"svhn": odd}, "data.image_size": 96}
    options |= {"data.encoder": "timm/resnet18.a1_in1k", "model.backbone.hidden": [128, 64]}
    for size in (200, 2000):
        for seed in (1, 2):
            cell = options | {"data.train_size": size, "seed_everything": seed}
            yield from three_ways(out / f"{size}-{seed}", f"features, N = {size}", cell)


STUDIES: dict[str, Callable[[Path], Rows]] = {
    study.__name__: study for study in (uci, diabetes, shifts, all_of_mnist, features)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cures", description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--out", type=Path, default=Path("logs/cures"))
    parser.add_argument("--splits", type=int, default=20, help="the most of each UCI set's to run")
    options = parser.parse_args()
    STUDIES["uci"] = partial(uci, most=options.splits)
    warnings.simplefilter("once", uqhole.UserNotice)
    for name in options.studies:
        runs = pd.DataFrame(STUDIES[name](options.out / name))
        kept = r"^(case|method|seed|fit_seconds)$|test/(accuracy|r2|rmse|nll|coverage.*|epistemic)$|/auroc$"
        runs = runs.filter(regex=kept)
        runs.round(5).to_csv(options.out / f"{name}.csv", index=False)
        print(runs.drop(columns="seed").groupby(["case", "method"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
