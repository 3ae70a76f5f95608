"""Fits a trial in memory. It gives the numbers that ``fit`` gives for its config, with fewer files."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from uqhole.adapters.method import MethodAdapter
from uqhole.config.parser import instantiate
from uqhole.core.seeds import seeded
from uqhole.data.module import DataModule
from uqhole.errors import UserNotice, collecting
from uqhole.methods.base.predictor import Predictor
from uqhole.metrics.promise import Means
from uqhole.model.calibration import calibrate
from uqhole.model.model import Model
from uqhole.model.scoring import Scorer
from uqhole.runs.fitting import build, train
from uqhole.runs.outputs import facts_of, rows_of
from uqhole.runs.run import build_data
from uqhole.runs.together import FOR_TRAINER, train_together
from uqhole.storage import runs
from uqhole.storage.files import write_yaml
from uqhole.storage.means import write_means
from uqhole.studies.sweep.cells import Cell, CellJob, files_in, run_cell
from uqhole.studies.sweep.sharing import run_together


def run_job(job: CellJob) -> dict[str, bytes]:
    """Run a cell in a worker, as a trial or as a whole run, and return its files."""
    return run_trial(job[0]) if job[0].is_trial else run_cell(job)


def run_jobs(jobs: Sequence[CellJob]) -> list[dict[str, bytes]]:
    """Train cells that have one ``training_key`` together, and return each one's files."""
    cells = [cell for cell, *_ in jobs]
    if not all(cell.is_trial for cell in cells):
        return run_together(jobs)
    learners: list[Any] = []
    notices: list[list[str]] = [[] for _ in cells]
    for cell, said in zip(cells, notices, strict=True):
        with _as_trial(cell, said):
            method, data = instantiate("model", cell.config.model), build_data(cell.config)
            build(method, data, cell.seed)
            learners.append((method, data))
    trainings, found = train_together(learners, cells[0].config.trainer), []
    for cell, (method, data), training, said in zip(cells, learners, trainings, notices, strict=True):
        with _as_trial(cell, said):
            method.eval().finish_training(data.train_dataloader())
            found.append(_tested(cell, method, data, training.seconds, said))
    return found


def run_trial(cell: Cell, live: Predictor | None = None) -> dict[str, bytes]:
    """Fit and test a cell in memory, and return its files. A ``live`` method replaces the config's."""
    config, started = cell.config, time.perf_counter()
    with _as_trial(cell, []) as notices:
        method, data = live or instantiate("model", config.model), build_data(config)
        train(method, data, cell.seed, **{name: config.trainer[name] for name in FOR_TRAINER})
        files = _tested(cell, method, data, time.perf_counter() - started, notices)
    return {name: content for name, content in files.items() if not (live and name == runs.CONFIG)}


@contextmanager
def _as_trial(cell: Cell, notices: list[str]) -> Iterator[list[str]]:
    quiet = warnings.catch_warnings(action="ignore", category=UserNotice)  # the check shows them once
    with quiet, collecting(notices), seeded(cell.seed, "in memory"):
        yield notices


def _tested(
    cell: Cell, method: Predictor, data: DataModule, fit_seconds: float, notices: list[str]
) -> dict[str, bytes]:
    trained = time.perf_counter()
    for held_out in data.val_dataloader():  # novelty needs these rows, even where no other score does
        calibrate(method, held_out)
    model, scorer = Model(method, MethodAdapter(method, data.preparation)), Scorer(method)
    scorer.test(data.test_dataloader())
    sets, metrics, panel = scorer.sets(), scorer.metrics(), scorer.board.panels["test"]
    facts = facts_of(model, scorer.samples, sets, None)
    facts |= {"fit_seconds": fit_seconds, "test_seconds": time.perf_counter() - trained, "notices": notices}
    rows = rows_of(model, sets, data.testing, None)
    if method.outputs > 2:  # two classes' probabilities are kept, for the yardstick's AUROC
        rows = rows.drop(columns=[name for name in rows if name.startswith("p_")])
    with TemporaryDirectory(prefix="uqhole-") as scratch:
        folder = Path(scratch)
        write_yaml(folder / runs.CONFIG, cell.config.plain())
        write_means(folder, Means.of(panel, method.scoring.promise, data.testing["test"].index))
        runs.write_results(folder, rows, {}, facts | metrics)
        return files_in(folder)
