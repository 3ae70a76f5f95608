"""The MNIST tuning task: a table of real trainings of a 784-h-10 network, built once and cached."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqhole.backbones.mlp import MLP
from uqhole.core.seeds import derive_seed, generator, seeded
from uqhole.data import sources
from uqhole.data.examples import Examples, Subset
from uqhole.errors import require
from uqhole.likelihoods.categorical import Categorical
from uqhole.runs.jobs.executor import Job, Workers, complete
from uqhole.runs.jobs.keys import code_digest, key_of
from uqhole.storage.cache import cache_folder
from uqhole.storage.files import read_csv, write_csv
from uqhole.studies.bo.problems.tables import TableProblem

SETTINGS = ["hidden", "log_rate", "batch", "epochs", "dropout"]
ROWS_A_JOB = 50
_DECIDES_NUMBERS = ("core/seeds.py", "backbones", "studies/bo/problems/tuning.py")


@dataclass
class _Parts:
    folder: Path
    unit: str = "parts of the MNIST tuning table"

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def put(self, name: str, result: pd.DataFrame) -> None:
        write_csv(self.folder / name, result)


def _mnist() -> Examples:
    return sources.Reader(sources.default_root()).read("mnist", "train")


def draw_settings(row: int) -> dict[str, Any]:
    """Draw a row's settings uniformly from the ranges of Foldager et al. (2023)."""
    random = np.random.default_rng(derive_seed("tuning", row))
    return {
        "hidden": int(random.integers(1, 272)),
        "log_rate": random.uniform(-11.51, -2.23),
        "batch": int(random.integers(8, 233)),
        "epochs": int(random.integers(1, 11)),
        "dropout": random.uniform(0, 0.8),
    }


def _accuracy(settings: dict[str, Any], x: Tensor, y: Tensor, images: int) -> float:
    """Train with Adam on the first ``images``, and score on the rest."""
    network = MLP(shape=x.shape[1:], outputs=10, hidden=[settings["hidden"]])
    network.dropout.rate = settings["dropout"]
    optimiser = torch.optim.Adam(network.parameters(), np.exp(settings["log_rate"]).item(), fused=True)
    for _ in range(settings["epochs"]):
        for rows in torch.randperm(images).split(settings["batch"]):
            optimiser.zero_grad()
            Categorical().nll(network(x[rows])[None], y[rows]).backward()
            optimiser.step()
    with torch.no_grad():
        return float((network.eval()(x[images:]).argmax(1) == y[images:]).double().mean())


def train_rows(job: tuple[range, int, int, str]) -> pd.DataFrame:
    """Train some rows of the table, in a worker."""
    rows, images, validation, digest = job
    mnist = _mnist()
    require(mnist.digest == digest, "The worker's MNIST differs from the caller's. Make them the same.")
    chosen = torch.randperm(len(mnist), generator=generator("tuning images"))[: images + validation]
    x, y = Subset(mnist, chosen).inputs.flatten(1).float(), torch.as_tensor(mnist.labels).long()[chosen]
    x = (x - x[:images].mean()) / x[:images].std()
    table = []
    for row in rows:
        with seeded("tuning", row):
            settings = draw_settings(row)
            table.append(settings | {"accuracy": _accuracy(settings, x, y, images)})
    return pd.DataFrame(table)


class TuningTask(TableProblem):
    """Maximises validation accuracy. The two sets of images are disjoint parts of MNIST's training set."""

    name = family = "mnist"
    dim = len(SETTINGS)

    def __init__(self, rows: int = 2500, images: int = 1000, validation: int = 2000) -> None:
        mnist = _mnist()
        require(
            images + validation <= len(mnist),
            f"mnist's images and validation come to more than the {len(mnist):,} that there are. Lower them.",
        )
        self.rows, self.recipe = rows, (images, validation, mnist.digest)

    @property
    def folder(self) -> Path:
        return cache_folder() / "mnist-tuning" / key_of(self.recipe, code_digest(_DECIDES_NUMBERS))

    def build(self, workers: Workers) -> None:
        """Train the rows that the cache lacks, and hold the table."""
        parts = [range(at, min(at + ROWS_A_JOB, self.rows)) for at in range(0, self.rows, ROWS_A_JOB)]
        files = {f"rows-{part.start}-{part.stop}.csv": part for part in parts}
        jobs = {
            file: Job(f"mnist rows {part.start} to {part.stop}", (part, *self.recipe), len(part))
            for file, part in files.items()
        }
        failures = complete(train_rows, jobs, _Parts(self.folder), workers)
        require(
            not failures,
            f"The MNIST table is incomplete: {next(iter(failures.values()), '')} Run the command again.",
        )
        table = pd.concat(read_csv(self.folder / file, []) for file in files)
        require(
            len(table) == self.rows and table.notna().all(axis=None),
            f"The MNIST table in {self.folder} is damaged. Delete that folder, and it is built again.",
        )
        self.hold(table[SETTINGS].to_numpy(float), -table["accuracy"].to_numpy(float))
