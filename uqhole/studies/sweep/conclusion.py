"""Stores a grid's table of runs and its verdict, whatever made the runs."""

from pathlib import Path
from typing import Any

import pandas as pd

from uqhole.storage.files import write_csv, write_json
from uqhole.storage.folders import ledger_of
from uqhole.studies.sweep.comparison import compare
from uqhole.studies.sweep.spread import spread
from uqhole.studies.sweep.verdict import diagnose


def write_diagnosis(folder: Path, results: pd.DataFrame, baseline: str | None = None) -> dict[str, Any]:
    """Store the table of runs and all that follows from it, and return the diagnosis.

    The runs' notices move from the table to the diagnosis.
    """
    said = results.pop("notices").dropna() if "notices" in results else ()
    diagnosis = diagnose(results) | {"notices": list(dict.fromkeys(n for each in said for n in each))}
    tables = {"results.csv": results, "spread.csv": spread(results, folder / "cells")}
    if results["variant"].nunique() > 1:
        tables["comparison.csv"] = compare(results, diagnosis, baseline)
    else:
        ledger_of(folder).remove("comparison.*")
    for name, table in tables.items():
        write_csv(folder / name, table)
    diagnosis["rows"] = {name: len(table) for name, table in tables.items()}
    write_json(folder / "diagnosis.json", diagnosis)
    return diagnosis
