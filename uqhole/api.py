"""Defines the public functions, each of which runs a study and writes its report.

Each imports what it runs, because Lightning takes seconds to import and several need none of it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqhole.config.recipes import recipes_folder
from uqhole.config.settings import Settings, flatten, merge
from uqhole.config.yaml_text import read_yaml
from uqhole.data.readers.in_memory import as_source, is_data
from uqhole.errors import UserError, require
from uqhole.runs.jobs.executor import Workers
from uqhole.storage.files import write_csv
from uqhole.storage.folders import claimed
from uqhole.storage.ledger import Ledger, kept
from uqhole.storage.runs import make_room
from uqhole.studies.report.results import CalibrationResult, CheckResult, RunResult, StudyResult, SweepResult
from uqhole.studies.report.run import add_run_report, write_run_report

if TYPE_CHECKING:
    from uqhole.studies.sweep.spec import Sweep

Options = Mapping[str, Any]


def _content(config: str | Path | Options | None) -> Options:
    return read_yaml(Path(config)) if isinstance(config, str | Path) else config or {}


@contextmanager
def _with_data_on_disk(layers: list[Options], out: Any, command: str) -> Iterator[tuple[list[Settings], Any]]:
    """Store the layers' frames and arrays in the result folder, and yield their settings and that folder."""
    from uqhole.runs.given import DataFiles, option_in

    files = DataFiles(out or option_in(layers, "out"), command, option_in(layers, "data.target"))
    with files.kept_unless_refused():
        files.leave_out([{k: v for layer in layers for k, v in flatten(files.named(layer)).items()}])
        settings = [flatten(files.replaced(layer)) for layer in layers]
        yield settings, files.out


def check(
    data: Any = None,
    target: str | list[str] | None = None,
    *,
    ood: Any = (),
    config: str | Path | Options | None = None,
    estimator: Any = None,
    train: Callable[[Any, Any, int], Any] | None = None,
    minutes: float | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> CheckResult:
    """Say whether epistemic uncertainty can be trusted on this data, and choose a model to ship.

    Args:
        data: A path, a built-in name, a DataFrame, or arrays ``(x, y)``. By default the config's.
        target: A table's column to predict, or a list of them.
        ood: Unfamiliar data to report on: one set, a list, or a dictionary by name. It chooses nothing.
        config: Options of ``fit``, or their file. If they describe a model, that is the one on trial.
        estimator: Your own scikit-learn-style model, to put on trial. It is copied, and fitted afresh.
        train: Your own training code, to put on trial: ``train(x, y, seed)`` returns a trained model.
        minutes: The time to plan for. By default 3 for a table of up to 2,000 rows, and otherwise 10.
        out: The result folder, in which a check resumes. By default a fresh one under ``logs/``.
        workers: The number of local processes. By default one a core, up to 4 a GPU.
        overwrite: Whether to replace a check of other data in ``out``, with its model.

    Example:
        ```python
        result = uqhole.check(frame, target="survived")
        print(result.answer)
        result.model.predict(new_rows)
        ```
    """
    Workers(workers).preload("uqhole.studies.check.trials")
    from uqhole.studies.check.study import CheckStudy
    from uqhole.studies.report.check import write_check_report

    ood = [ood] if isinstance(ood, str | Path) else ood
    given = {"data.dataset": data, "data.target": target, "data.ood": ood if len(ood) else None}
    given = {option: value for option, value in given.items() if value is not None}
    with _with_data_on_disk([_content(config), given], out, "check") as (layers, out):
        settings = merge(*layers)
        settings.pop("out", None)
        overwrite = settings.pop("overwrite", False) or overwrite
        require(
            settings.get("data.dataset") or settings.get("data.source"),
            "Name the data, as in: uqhole check my.csv --target COLUMN",
        )
        name = "your data" if is_data(data) else None
        pool = Workers(workers, need_main="__main__." in repr(settings))
        study = CheckStudy(settings, minutes, pool, name, estimator, train)
        study.require_room(out, overwrite)
    with claimed(out, "check") as folder:
        found = study.execute(folder)
        write_check_report(folder)
    keys = ("answer", "recommended", "variants", "failed", "imports", "trust", "points")
    return CheckResult(folder, **{key: found[key] for key in keys}, trained=study.trained)


def select(
    labelled: Any,
    pool: Any,
    count: int,
    *,
    target: str | list[str] | None = None,
    model: Any = None,
    data: Options | None = None,
    seed: int = 0,
    backtest: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Choose the pool's rows to label next, best first and with their index. None is a copy or labelled.

    Args:
        labelled: A table, a path or ``(x, y)``, in which a gap means no label; or None.
        pool: The rows to choose from, in the same form and without labels.
        count: How many to choose.
        target: The labelled table's column of labels.
        model: A ``Model``, such as a mended network, whose features the rows are then compared by.
        data: Options of ``DataModule``, such as ``{"encoder": "timm/resnet18.a1_in1k"}``.
        seed: Draws the rows that are compared, in a large pool.
        backtest: Also replay the choice on the labelled rows against random choice, and draw both in ``out``.
        out: A folder for ``selected.csv``. By default nothing is written, unless there is a backtest.
        overwrite: Whether to replace a selection that is there.
    """
    from uqhole.studies.report.selection import write_selection_report
    from uqhole.studies.selection import selecting

    is_whole = isinstance(count, Integral) and not isinstance(count, bool)
    require(
        is_whole and 0 < count <= selecting.MOST_CHOSEN,
        f"count must be a whole number from 1 to {selecting.MOST_CHOSEN:,}, not {count!r}.",
    )
    found = selecting.vectors_of(labelled, pool, target, model, dict(data or {}))
    runs = selecting.replay(found, seed) if backtest else None
    indices = selecting.chosen_indices(found, int(count), seed)
    chosen, written = found.rows.iloc[indices], found.written.iloc[indices]
    if out or backtest:
        with claimed(out, "select") as folder:
            make_room(folder, "selection", overwrite, [labelled, pool])
            index = "index"
            while index in chosen:
                index += "_"
            numbered = written.reset_index(drop=True).assign(**{index: list(chosen.index)})
            write_csv(folder / "selected.csv", numbered[[index, *chosen]])
            if runs is not None:
                write_csv(folder / "backtest.csv", runs)
                write_selection_report(folder)
        chosen.attrs["folder"] = str(folder)
    return chosen


def fit(
    config: str | Path | Options | None = None,
    overrides: Options | None = None,
    *,
    out: str | Path | None = None,
) -> RunResult:
    """Train and test, as ``uqhole fit`` does.

    Args:
        config: A config file, or its content. Data may be given as DataFrames or arrays, which are then
            kept in the result folder's ``data/``.
        overrides: Options that win over it, such as ``{"data.train_size": 200}``.
        out: The result folder. By default a fresh one under ``logs/``.
    """
    from uqhole.runs.launch import is_first_process, launch

    with _with_data_on_disk([_content(config), overrides or {}], out, "fit") as (layers, out):
        result = RunResult(*launch("fit", [*layers, {"out": out} if out else {}]))
    if is_first_process():
        add_run_report(result.folder)
    return result


def predict(
    checkpoint: str | Path,
    inputs: Any,
    overrides: Options | None = None,
    *,
    out: str | Path | None = None,
    trust: str | list[str] | None = None,
    trained: Any = None,
) -> RunResult:
    """Predict for a path or for rows in any form, as ``uqhole predict`` does. See the result's ``scores``.

    ``checkpoint`` is anything that ``uqhole.load`` opens, and ``trust`` and ``trained`` are as there.
    """
    from uqhole.runs.launch import launch

    is_path = isinstance(inputs, str | Path)
    given = {"ckpt_path": checkpoint, "data.predict": inputs if is_path else None, "trust": trust, "out": out}
    layers = [flatten(overrides or {}), {name: value for name, value in given.items() if value}]
    return RunResult(*launch("predict", layers, inputs=None if is_path else inputs, trained=trained))


def audit(
    file: Any, ood: Any = (), *, later: Any = None, out: str | Path | None = None, overwrite: bool = False
) -> RunResult:
    """Score another tool's predictions, and write the report, as ``uqhole audit`` does.

    Args:
        file: An NPZ file, or its arrays by name: ``{"logits": ..., "labels": ...}``.
        ood: The same for OOD data: one set, a list, or a dictionary by name.
        later: The same model's predictions on the same inputs after more data, for ``test/overconfidence``.
        out: The result folder. By default a fresh one under ``logs/``.
        overwrite: Whether to replace the results that are there.
    """
    from uqhole.studies.audit.scoring import Audit, by_name

    require(not isinstance(file, pd.DataFrame), "For a table of prediction files, call uqhole.audit_grid.")
    scored = Audit.of(file, by_name(ood), later)
    with claimed(out, "audit") as folder:
        make_room(folder, "audit", overwrite)
        scored.write(folder)
        write_run_report(folder)
    return RunResult(folder, scored.metrics)


def audit_grid(
    table: str | Path | pd.DataFrame, *, out: str | Path | None = None, overwrite: bool = False
) -> SweepResult:
    """Judge and report on a table of prediction files, as ``uqhole audit TABLE`` does."""
    from uqhole.studies.report.sweep import write_sweep_report
    from uqhole.studies.sweep import audits

    source = as_source(table, "The table") if isinstance(table, pd.DataFrame) else Path(table)
    require(not isinstance(source, Path) or source.is_file(), f"There is no file {source}. Check the path.")
    with claimed(out, "audit") as folder:
        require(
            overwrite or not (folder / "diagnosis.json").exists(),
            f"{folder} already holds a verdict. Choose another --out, or add --overwrite true to replace it.",
        )
        replaced = [path.resolve() for path in Ledger(folder).recorded("*")]
        is_replaced = isinstance(source, Path) and source.resolve() in replaced
        require(
            not is_replaced, f"{source} is an input, and the results would replace it. Choose another --out."
        )
        results, diagnosis = audits.audit_grid(source, folder)
        write_sweep_report(folder)
    return SweepResult(folder, results, diagnosis)


def read_sweep(config: str | Path | Options | None, overrides: Options | None) -> "Sweep":
    from uqhole.studies.sweep.spec import Sweep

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

    Workers import the main script, so in a script call this under ``if __name__ == "__main__":``.

    Args:
        config: A sweep file, or its content. By default a small sweep on digits.
        overrides: Options of ``fit`` that change the sweep's base, such as ``{"trainer.max_epochs": 5}``.
        out: The result folder. By default a fresh one under ``logs/``.
        workers: The number of local processes. By default one a core, up to 4 a GPU.
        scheduler: The address of a Dask scheduler, to run the cells on its workers.
        keep_checkpoints: Whether each cell keeps its checkpoint.
    """
    pool = Workers(workers, scheduler)
    pool.preload("uqhole.studies.sweep.sharing")
    from uqhole.runs.given import DataFiles, option_in
    from uqhole.studies.report.sweep import write_sweep_report
    from uqhole.studies.sweep.plan import plan
    from uqhole.studies.sweep.study import run_study

    files = DataFiles(out, "sweep", option_in([_content(config).get("base"), overrides], "data.target"))
    with files.kept_unless_refused():
        files.leave_out(read_sweep(files.named(config), files.named(overrides or {})).runs())
        study = read_sweep(files.replaced(config), files.replaced(overrides or {}))
        cells = plan(study)
    with claimed(files.out, "sweep") as folder:
        results, diagnosis = run_study(study, cells, folder, pool, keep_checkpoints)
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
    pool = Workers(workers, scheduler)
    pool.preload("uqhole.studies.bo.run")
    from uqhole.studies.bo import study as bo
    from uqhole.studies.bo.spec import Study
    from uqhole.studies.report.bo import write_bo_report

    if isinstance(config, Mapping):
        study = Study.of(dict(config))
    else:
        path = Path(config) if config else recipes_folder() / "bo" / "small.yaml"
        study = Study.of(read_yaml(path), path.parent, str(path))
    with claimed(out, "bo") as folder:
        results, findings = bo.run_study(study, folder, pool)
        write_bo_report(folder)
    return StudyResult(folder, results, findings)


def check_calibration(
    table: str | Path, *, out: str | Path | None = None, overwrite: bool = False
) -> CalibrationResult:
    """Test a table of ``y``, ``mean`` and ``std`` against a perfect model, as ``uqhole calibration`` does."""
    from uqhole.studies.calibration.table import Assessment
    from uqhole.studies.report.calibration import write_calibration_report

    assessment = Assessment.read(Path(table))
    with claimed(out, "calibration") as folder:
        make_room(folder, "calibration", overwrite, [table])
        assessment.write(folder)
        write_calibration_report(folder)
    return CalibrationResult(folder, assessment.metrics)


def simulate_calibration(out: str | Path | None, overwrite: bool) -> tuple[Path, list[dict[str, Any]]]:
    from uqhole.studies.calibration.simulation import write_simulation
    from uqhole.studies.report.calibration import write_simulation_report

    with claimed(out, "calibration") as folder:
        make_room(folder, "calibration", overwrite)
        propositions = write_simulation(folder)
        write_simulation_report(folder)
    return folder, propositions


_REPORTS = {
    "answer.json": "check:write_check_report",
    "diagnosis.json": "sweep:write_sweep_report",
    "findings.json": "bo:write_bo_report",
    "simulation.json": "calibration:write_simulation_report",
    "backtest.csv": "selection:write_selection_report",
    "curve.csv": "calibration:write_calibration_report",
    "metrics.json": "run:write_run_report",
}


def write_report(folder: str | Path) -> Path:
    """Redraw any command's report from its stored results, and return the page's path."""
    folder = Path(folder).expanduser()
    for marker, write in _REPORTS.items():
        if (folder / marker).is_file():
            try:
                with kept(folder):
                    return resolve_name(f"uqhole.studies.report.{write}")(folder)
            except KeyError as error:
                raise UserError(f"The results in {folder} lack {error}. Run their command again.") from error
    raise UserError(
        f"{folder} holds no finished run or study: it has none of {', '.join(_REPORTS)}. "
        "Check the path, or run the command that made it again with this folder as --out."
    )
