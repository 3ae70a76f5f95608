"""The public functions: a study, then its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.bo import study as bo
from uqhole.bo.spec import Study
from uqhole.calibration.simulation import write_simulation
from uqhole.calibration.table import Assessment
from uqhole.errors import UserError, require
from uqhole.experiment.audit import Audit, by_stem
from uqhole.experiment.launch import launch
from uqhole.experiment.recipes import recipes_folder
from uqhole.experiment.results import CHECKPOINT, SCORES, make_room, read_scores
from uqhole.experiment.settings import flatten
from uqhole.experiment.yaml_text import read_yaml
from uqhole.hole import audits
from uqhole.hole.plan import plan
from uqhole.hole.spec import Sweep
from uqhole.hole.study import run_study
from uqhole.report.bo import write_bo_report
from uqhole.report.calibration import write_calibration_report, write_simulation_report
from uqhole.report.run import write_run_report
from uqhole.report.sweep import write_sweep_report
from uqhole.runs.folders import claimed
from uqhole.runs.workers import preload

Options = Mapping[str, Any]


@dataclass(frozen=True)
class RunResult:
    """A run's folder, and the content of its ``metrics.json``."""

    folder: Path
    metrics: dict[str, Any]

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def scores(self) -> pd.DataFrame:
        """The content of ``scores.csv``, with a row an example."""
        return read_scores(self.folder / SCORES)


@dataclass(frozen=True)
class SweepResult:
    """A sweep's folder, its table with a row a run, and the content of ``diagnosis.json``."""

    folder: Path
    results: pd.DataFrame
    diagnosis: dict[str, Any]


@dataclass(frozen=True)
class StudyResult:
    """A BO study's folder, its table with a row a run, and the content of ``findings.json``."""

    folder: Path
    results: pd.DataFrame
    findings: dict[str, Any]


@dataclass(frozen=True)
class CalibrationResult:
    """The folder of a calibration check, and the content of its ``metrics.json``."""

    folder: Path
    metrics: dict[str, Any]


def fit(
    config: str | Path | Options | None = None,
    overrides: Options | None = None,
    *,
    out: str | Path | None = None,
) -> RunResult:
    """Train and test, as ``uqhole fit`` does.

    Args:
        config: A config file, or its content.
        overrides: Options that win over it, such as ``{"data.train_size": 200}``.
        out: The result folder. By default a fresh one under ``logs/``.
    """
    content = read_yaml(Path(config)) if isinstance(config, str | Path) else config or {}
    return RunResult(
        *launch("fit", [flatten(content), flatten(overrides or {}), {"out": out} if out else {}])
    )


def predict(
    checkpoint: str | Path,
    inputs: str | Path,
    overrides: Options | None = None,
    *,
    out: str | Path | None = None,
) -> RunResult:
    """Predict for a file or folder of inputs, as ``uqhole predict`` does. See the result's ``scores``."""
    named = {"ckpt_path": checkpoint, "data.predict": inputs} | ({"out": out} if out else {})
    return RunResult(*launch("predict", [flatten(overrides or {}), named]))


def audit(
    file: str | Path,
    ood: Sequence[str | Path] = (),
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> RunResult:
    """Score NPZ files of another tool's predictions, and write the report, as ``uqhole audit`` does."""
    paths = [Path(ood)] if isinstance(ood, str | Path) else [Path(path) for path in ood]
    scored = Audit.of(Path(file), by_stem(paths))
    with claimed(out, "audit") as folder:
        make_room(folder, overwrite, None)
        scored.write(folder)
        write_run_report(folder)
    return RunResult(folder, scored.metrics)


def audit_grid(table: str | Path, *, out: str | Path | None = None, overwrite: bool = False) -> SweepResult:
    """The verdict and the report on a table of prediction files, as ``uqhole audit TABLE`` gives them."""
    require(Path(table).is_file(), f"There is no file {table}. Check the path.")
    with claimed(out, "audit") as folder:
        require(
            overwrite or not (folder / "diagnosis.json").exists(),
            f"{folder} already holds a verdict. Choose another --out, or add --overwrite true to replace it.",
        )
        results, diagnosis = audits.audit_grid(Path(table), folder)
        write_sweep_report(folder)
    return SweepResult(folder, results, diagnosis)


def _start_workers(module: str, workers: int | None, scheduler: str | None) -> None:
    require(workers is None or workers > 0, f"--workers must be at least 1, not {workers}.")
    require(not (workers and scheduler), "--workers is for local runs; a Dask cluster has its own. Drop one.")
    if not scheduler:
        preload(module)


def read_sweep(config: str | Path | Options | None, overrides: Options | None) -> Sweep:
    layers = [flatten(overrides or {})]
    if isinstance(config, Mapping):
        return Sweep.of(dict(config), layers)
    return Sweep.read(Path(config) if config else recipes_folder() / "sweeps" / "digits.yaml", layers)


def sweep(
    config: str | Path | Options | None = None,
    overrides: Options | None = None,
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
    _start_workers("uqhole.hole.cells", workers, scheduler)
    study = read_sweep(config, overrides)
    cells = plan(study)
    with claimed(out, "sweep") as folder:
        results, diagnosis = run_study(study, cells, folder, workers, scheduler, keep_checkpoints)
        write_sweep_report(folder)
    return SweepResult(folder, results, diagnosis)


def bo_study(
    config: str | Path | Options | None = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> StudyResult:
    """Do the runs that ``out`` lacks, then write the findings and the report, as ``uqhole bo`` does.

    ``config`` is a study file, or its content; by default a small study. The rest is as for ``sweep``.
    """
    _start_workers("uqhole.bo.run", workers, scheduler)
    if isinstance(config, Mapping):
        study = Study.of(dict(config))
    else:
        path = Path(config) if config else recipes_folder() / "bo" / "small.yaml"
        study = Study.of(read_yaml(path), path.parent, str(path))
    with claimed(out, "bo") as folder:
        results, findings = bo.run_study(study, folder, workers, scheduler)
        write_bo_report(folder)
    return StudyResult(folder, results, findings)


def check_calibration(
    table: str | Path, *, out: str | Path | None = None, overwrite: bool = False
) -> CalibrationResult:
    """Test a table of ``y``, ``mean`` and ``std`` against a perfect model, as ``uqhole calibration`` does."""
    assessment = Assessment.read(Path(table))
    with claimed(out, "calibration") as folder:
        make_room(folder, overwrite, None)
        assessment.write(folder)
        write_calibration_report(folder)
    return CalibrationResult(folder, assessment.metrics)


def simulate_calibration(out: str | Path | None, overwrite: bool) -> tuple[Path, list[dict[str, Any]]]:
    with claimed(out, "calibration") as folder:
        make_room(folder, overwrite, None)
        propositions = write_simulation(folder)
        write_simulation_report(folder)
    return folder, propositions


_REPORTS = {
    "diagnosis.json": write_sweep_report,
    "findings.json": write_bo_report,
    "simulation.json": write_simulation_report,
    "curve.csv": write_calibration_report,
    "metrics.json": write_run_report,
}


def write_report(folder: str | Path) -> Path:
    """Redraw any command's report from its stored results, and return the page's path."""
    folder = Path(folder).expanduser()
    for marker, write in _REPORTS.items():
        if (folder / marker).is_file():
            try:
                return write(folder)
            except KeyError as error:
                raise UserError(f"The results in {folder} lack {error}. Run their command again.") from error
    raise UserError(
        f"{folder} holds no finished run or study: it has none of {', '.join(_REPORTS)}. "
        "Check the path, or run the command that made it again with this folder as --out."
    )
