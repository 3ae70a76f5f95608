"""The public functions: a study, then its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.errors import UserError, require
from uqhole.experiment.recipes import recipes_folder
from uqhole.experiment.settings import flatten
from uqhole.hole.plan import plan
from uqhole.hole.spec import Sweep
from uqhole.hole.study import run_study
from uqhole.report.run import write_run_report
from uqhole.report.sweep import write_sweep_report
from uqhole.runs.folders import claimed
from uqhole.runs.workers import preload


@dataclass(frozen=True)
class SweepResult:
    """A sweep's folder, its table with a row a run, and the content of ``diagnosis.json``."""

    folder: Path
    results: pd.DataFrame
    diagnosis: dict[str, Any]


def read_sweep(config: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any] | None) -> Sweep:
    layers = [flatten(overrides or {})]
    if isinstance(config, Mapping):
        return Sweep.of(dict(config), layers)
    return Sweep.read(Path(config) if config else recipes_folder() / "sweeps" / "digits.yaml", layers)


def sweep(
    config: str | Path | Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    keep_checkpoints: bool = False,
) -> SweepResult:
    """Run the cells that ``out`` lacks, then write the verdict and the report, as ``uqhole sweep`` does.

    Workers import the main script, so call this under ``if __name__ == "__main__":``.

    Args:
        config: A sweep file, or its content. By default a small sweep on digits.
        overrides: Options of ``fit`` that change the sweep's base, such as ``{"trainer.max_epochs": 5}``.
        out: The result folder. By default a fresh one under ``logs/``.
        workers: The number of local processes. By default one a GPU, or else one a core.
        scheduler: The address of a Dask scheduler, to run the cells on its workers.
        keep_checkpoints: Whether each cell keeps its checkpoint.
    """
    require(workers is None or workers > 0, f"--workers must be at least 1, not {workers}.")
    require(not (workers and scheduler), "--workers is for local runs; a Dask cluster has its own. Drop one.")
    if not scheduler:
        preload("uqhole.hole.cells")
    study = read_sweep(config, overrides)
    cells = plan(study)
    with claimed(out, "sweep") as folder:
        results, diagnosis = run_study(study, cells, folder, workers, scheduler, keep_checkpoints)
        write_sweep_report(folder)
    return SweepResult(folder, results, diagnosis)


def write_report(folder: str | Path) -> Path:
    """Redraw the report of a run or a sweep from its stored results, and return the page's path."""
    folder = Path(folder).expanduser()
    for marker, write in (("diagnosis.json", write_sweep_report), ("metrics.json", write_run_report)):
        if (folder / marker).is_file():
            try:
                return write(folder)
            except KeyError as error:
                raise UserError(f"The results in {folder} lack {error}. Run their command again.") from error
    raise UserError(
        f"{folder} holds no finished run or sweep: it has neither metrics.json nor diagnosis.json. "
        "Check the path, or run the command that made it again with this folder as --out."
    )
