"""Runs a sweep's missing cells, and gathers their table."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.config.interactive import InteractiveCode
from uqhole.errors import notify
from uqhole.runs.jobs.axes import value_text
from uqhole.runs.jobs.executor import Job, Workers, complete
from uqhole.storage.files import read_json, write_csv, write_yaml
from uqhole.storage.folders import ledger_of, prepare_study_folder
from uqhole.storage.runs import CONFIG, METRICS
from uqhole.studies.sweep.cells import Cell, CellStore, run_cell, run_names
from uqhole.studies.sweep.conclusion import write_diagnosis
from uqhole.studies.sweep.grid import with_size_axis
from uqhole.studies.sweep.plan import plan, with_references
from uqhole.studies.sweep.promises import stored_means, with_overconfidence
from uqhole.studies.sweep.reference import with_reference
from uqhole.studies.sweep.sharing import run_together
from uqhole.studies.sweep.spec import Sweep
from uqhole.studies.sweep.tuning import tuned


def _row(folder: Path, cell: Cell, failure: str | None) -> dict[str, Any]:
    row = {
        "variant": cell.variant,
        "seed": cell.seed,
        **{option: value_text(value) for option, value in cell.point.items()},
        "cell": cell.key,
        "status": "failed" if failure else "done",
        "error": failure,
        "train_size": cell.train_size,
        "parameters": cell.parameters,
    }
    return row | ({"test/epistemic": None} if failure else read_json(folder / "cells" / cell.key / METRICS))


def run_cells(
    cells: list[Cell],
    store: CellStore,
    workers: Workers,
    run: Callable[[Any], Any] = run_cell,
    together: Callable[[Any], Any] = run_together,
) -> dict[str, str]:
    """Run the cells that the store lacks, and return why any failed."""
    jobs = {
        cell.key: Job(
            cell.label,
            (cell, cell.key in store.checkpoints, InteractiveCode(cell.config.plain())),
            cell.seconds,
            on_gpu=cell.config.trainer["accelerator"] != "cpu",
            is_reusable=cell.is_verified,
            group=None if cell.key in store.checkpoints else cell.training_key,
        )
        for cell in sorted(cells, key=lambda cell: cell.seed)  # so that a group is cut between seeds
    }
    if any(store.has(cell.key) for cell in cells if not cell.is_verified):
        notify(
            "data.source is too large to verify, so its finished cells run again. To keep them from now on, "
            "set data.version, and change that when the data changes."
        )
    failures = complete(run, jobs, store, workers, together)
    for cell in (cell for cell in cells if cell.key in failures):  # so that `fit` can show the failure
        write_yaml(store.path(cell.key) / CONFIG, cell.config.plain())
    return failures


def table_of(cells: list[Cell], folder: Path, failures: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame([_row(folder, cell, failures.get(cell.key)) for cell in cells])


def run_study(
    sweep: Sweep,
    cells: list[Cell],
    folder: Path,
    workers: Workers,
    keep_checkpoints: bool = False,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Run a sweep, and return its table of runs and its diagnosis. The caller holds the folder's lock."""
    prepare_study_folder(folder, "sweep", "cells")
    write_yaml(folder / CONFIG, asdict(sweep))
    ledger_of(folder).remove("tuning.csv")
    if sweep.tune:
        sweep, trials = tuned(
            sweep, lambda some: table_of(some, folder, run_cells(some, CellStore(folder), workers))
        )
        write_csv(folder / "tuning.csv", trials)
        cells = plan(sweep)
    wanted, means_of = with_references(cells), partial(stored_means, folder)
    store = CellStore(folder, {cell.key for cell in wanted if keep_checkpoints}, run_names(wanted))
    store.show_only_these()
    failures = run_cells(wanted, store, workers)

    def table(of: list[Cell]) -> pd.DataFrame:
        runs = table_of(of, folder, failures)
        if sweep.size_axis:
            runs = with_size_axis(runs, sweep.size_axis, map(value_text, sweep.grid[sweep.size_axis]))
        return with_overconfidence(runs, means_of)

    results = table(cells)
    if exact := [replace(c.reference, variant=c.variant, point=c.point) for c in cells if c.reference]:
        results = with_reference(results, table(exact), means_of)
    diagnosis = write_diagnosis(folder, results, sweep.baseline)
    for notice in diagnosis["notices"]:
        notify(notice)
    return results, diagnosis
