"""Gives the verdict on a grid that another tool trained, from a table of its prediction files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.data.readers.in_memory import InMemory
from uqhole.data.tables.table import Table
from uqhole.errors import listed, notify, require
from uqhole.storage.folders import prepare_study_folder
from uqhole.storage.means import write_means
from uqhole.studies.audit.scoring import Audit
from uqhole.studies.sweep.conclusion import write_diagnosis
from uqhole.studies.sweep.promises import stored_means, with_overconfidence

KNOWN = ("file", "train_size", "parameters", "seed", "variant")


def _whole_numbers(table: Table, name: str) -> list[int]:
    values = table.numbers(table.find(name, "which a table of predictions needs"))
    table.refuse(name, ~(values >= 0) | (values != np.round(values)), "{} is not a whole number. Correct it.")
    return [int(value) for value in values]


def _texts(table: Table, name: str) -> list[str]:
    table.refuse(name, table.is_missing(name, [""]), "the cell is empty. Fill it in.")
    return table.columns[name].astype(str).tolist()


def _paths(table: Table, name: str) -> list[Path]:
    home = table.path.parent if isinstance(table.path, Path) else Path()
    return [home / Path(text.replace("\\", "/")).expanduser() for text in _texts(table, name)]


def audit_grid(path: Path | InMemory, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Audit each row's files into ``cells/``, and return the table of runs and the diagnosis.

    A column ``ood``, or ``ood_NAME``, names each row's predictions on an OOD set.
    """
    table = Table(path)
    files = _paths(table, table.find("file", "which a table of predictions needs"))
    ood_columns = [name for name in table.columns if name == "ood" or name.startswith("ood_")]
    ood = {name.removeprefix("ood_").replace("/", "_"): _paths(table, name) for name in ood_columns}
    if unused := [title for name, title in table.titles.items() if name not in (*KNOWN, *ood_columns)]:
        notify(f"{path}: the columns {listed(unused)} are not used.")
    runs = pd.DataFrame(
        {
            "variant": _texts(table, "variant") if "variant" in table.columns else "base",
            "seed": _whole_numbers(table, "seed") if "seed" in table.columns else 0,
            **{name: _whole_numbers(table, name) for name in ("train_size", "parameters")},
        }
    )
    repeats = runs.duplicated().to_numpy()
    table.refuse("file", repeats, "{} repeats an earlier row's cell. Add a seed or variant column.")

    prepare_study_folder(folder, "sweep", "cells")
    rows, test_sets = [], []
    for index, (run, file) in enumerate(zip(runs.to_dict("records"), files, strict=True)):
        audit, cell = Audit.of(file, {name: paths[index] for name, paths in ood.items()}), f"row-{index + 1}"
        audit.write(folder / "cells" / cell)
        write_means(folder / "cells" / cell, audit.means)
        labels = None if audit.labels is None else audit.labels.tobytes()
        test_sets.append(hash((audit.metrics["test_size"], audit.metrics["outputs"], labels)))
        rows.append(run | {"cell": cell, "status": "done", "error": None} | audit.metrics)
    results = pd.DataFrame(rows)
    require(
        results["samples"].min() > 1,
        f"{path} lists a file with a single sample, and a verdict needs several.",
    )
    if results.groupby("variant")["samples"].nunique().max() > 1:
        notify(
            f"{path}: a variant's files differ in their number of samples, which moves epistemic uncertainty."
        )
    if results.assign(test_set=test_sets).groupby(["variant", "seed"])["test_set"].nunique().max() > 1:
        notify(f"{path}: a seed's files differ in their examples or labels, so the promise is not checked.")
    else:
        results = with_overconfidence(results, partial(stored_means, folder))
    return results, write_diagnosis(folder, results)
