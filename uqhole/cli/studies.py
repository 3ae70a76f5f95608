"""What ``uqhole sweep`` and ``uqhole bo`` share."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any


def add_study_options(parser: ArgumentParser, config_help: str) -> None:
    add = parser.add_argument
    add("-c", "--config", action="append", metavar="FILE", help=config_help)
    add("--out", metavar="DIR", help="the result folder; runs already there are not done again")
    add("--workers", type=int, metavar="N", help="local processes; by default one a core, up to 4 a GPU")
    add("--scheduler", metavar="ADDRESS", help="do the runs on this Dask cluster")


def finish(folder: Path, results: Any) -> int:
    """Say what failed and where the report is, and return the exit status."""
    failed = int((results["status"] == "failed").sum())
    if failed:
        again = f"The report says why; the same command with --out {folder} tries them again."
        print(f"{failed} of {len(results)} runs failed. {again}")
    print(f"Report: {folder / 'report.html'}")
    return 1 if failed else 0
