"""Running a sweep's missing cells, and storing its table and verdict."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.errors import UserError
from uqhole.experiment.results import CHECKPOINT, CONFIG, METRICS, SCORES
from uqhole.hole.cells import Cell, run_cell, store_cell
from uqhole.hole.comparison import compare
from uqhole.hole.spec import Sweep
from uqhole.hole.spread import spread
from uqhole.hole.verdict import diagnose
from uqhole.runs.axes import value_text
from uqhole.runs.executor import Job, execute
from uqhole.runs.files import read_json, write_csv, write_json, write_yaml
from uqhole.runs.folders import prepare_study_folder


def stored_metrics(folder: Path, cell: Cell, with_checkpoint: bool = False) -> dict[str, Any] | None:
    """A cell's metrics, if all that is wanted of it is there and whole."""
    place = folder / "cells" / cell.key
    if not all((place / name).is_file() for name in (METRICS, SCORES, *([CHECKPOINT] * with_checkpoint))):
        return None
    try:
        return read_json(place / METRICS)
    except UserError:
        return None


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


def run_study(
    sweep: Sweep,
    cells: list[Cell],
    folder: Path,
    workers: int | None = None,
    scheduler: str | None = None,
    keep_checkpoints: bool = False,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table of runs and the diagnosis. The caller holds the folder's lock."""
    prepare_folder(folder)
    write_yaml(folder / CONFIG, asdict(sweep))

    missing = [cell for cell in cells if stored_metrics(folder, cell, keep_checkpoints) is None]
    print(f"Running {len(missing):,} of {len(cells):,} cells into {folder}", file=sys.stderr)
    jobs = {cell.key: Job(cell.label, (cell, keep_checkpoints), cell.seconds) for cell in missing}
    failures = execute(
        run_cell, jobs, lambda key, files: store_cell(folder / "cells" / key, files), workers, scheduler
    )

    results = pd.DataFrame([_row(folder, cell, failures.get(cell.key)) for cell in cells])
    return results, conclude(folder, results, sweep.baseline)


def prepare_folder(folder: Path) -> None:
    prepare_study_folder(folder, "cells", "diagnosis.json", "a sweep")


def conclude(folder: Path, results: pd.DataFrame, baseline: str | None = None) -> dict[str, Any]:
    """Store the table of runs and all that follows from it, and return the diagnosis."""
    diagnosis = diagnose(results)
    write_csv(folder / "results.csv", results)
    write_csv(folder / "spread.csv", spread(results, folder / "cells"))
    if results["variant"].nunique() > 1:
        write_csv(folder / "comparison.csv", compare(results, diagnosis, baseline))
    else:
        for stale in ("comparison.csv", "comparison.tex"):
            (folder / stale).unlink(missing_ok=True)
    write_json(folder / "diagnosis.json", diagnosis)
    return diagnosis
