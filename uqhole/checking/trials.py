"""A trial fit in memory. It gives the numbers that ``fit`` gives for its config, without a run's files."""

import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from uqhole.config.parser import instantiate
from uqhole.contract.predictor import Predictor
from uqhole.errors import UserNotice, collecting
from uqhole.experiment.run import build_data
from uqhole.hole.cells import Cell, files_in, run_cell
from uqhole.learning.fitting import train
from uqhole.metrics.promise import Means
from uqhole.seeds import seeded
from uqhole.storage import runs
from uqhole.storage.files import FORMAT, write_yaml
from uqhole.storage.means import write_means
from uqhole.storage.scores import score_rows

_FOR_TRAINER = ("accelerator", "max_epochs", "max_steps")


def run_job(job: tuple[Cell, bool, Any]) -> dict[str, bytes]:
    """A cell's files. Runs in a worker."""
    return run_trial(job[0]) if job[0].is_trial else run_cell(job)


def run_trial(cell: Cell, live: Predictor | None = None) -> dict[str, bytes]:
    """A ``live`` method takes the place of the config's."""
    config, started = cell.config, time.perf_counter()
    quiet = warnings.catch_warnings(action="ignore", category=UserNotice)  # the check shows them once
    with quiet, collecting([]) as notices, seeded(cell.seed, "in memory"):
        method, data = live or instantiate("model", config.model), build_data(config)
        train(method, data, cell.seed, **{name: config.trainer[name] for name in _FOR_TRAINER})
        trained = time.perf_counter()
        for held_out in data.val_dataloader() if method.needs_validation else ():
            method.calibrate(held_out)
        board, likelihood = method.score(data.test_dataloader()), method.likelihood
        metrics = board.metrics(likelihood.summarise)
    about, sets, panel = method.description, board.gathered(), board.panels["test"]
    facts = {
        "format": FORMAT,
        "method": type(method).__name__,
        "task": about.task,
        "inputs": data.scaling.kind,
        "seed": cell.seed,
        "train_size": about.size,
        "test_size": len(sets["test"]["row"]),
        "outputs": about.outputs,
        "parameters": method.network_parameters,
        "samples": panel["samples"].shape[1],
        "fit_seconds": trained - started,
        "test_seconds": time.perf_counter() - trained,
        "notices": notices,
    }
    rows = pd.concat(
        score_rows(
            name,
            part.index.numpy(),
            part.labels,
            _without_probabilities(likelihood.columns(sets[name], data.classes)),
            about.targets,
        )
        for name, part in data.testing.items()
    )
    with TemporaryDirectory(prefix="uqhole-") as scratch:
        folder = Path(scratch)
        if not live:
            write_yaml(folder / runs.CONFIG, config.plain())
        write_means(folder, Means.of(panel, likelihood.promise, data.testing["test"].index))
        runs.write_results(folder, rows, {}, facts | runs.library_versions() | metrics)
        return files_in(folder)


def _without_probabilities(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: column for name, column in columns.items() if not name.startswith("p_")}
