"""Runs ``uqhole sweep`` and prints its verdicts, or only lists its cells."""

from pathlib import Path
from typing import Any

from uqhole.cli.options import CommandParser, fit_settings
from uqhole.cli.tables import finish, print_verdicts
from uqhole.errors import require
from uqhole.runs.jobs.workers import available_cores, preload


def _parser() -> CommandParser:
    parser = CommandParser(
        "sweep",
        "Run variants × a grid × seeds, then give the verdict and the report.",
        epilog="Any option of fit, such as --trainer.max_epochs 5, changes the sweep's base.",
    )
    parser.add_study_options("the sweep file; by default a small one on digits")
    parser.add_switch("--keep_checkpoints", "keep each cell's checkpoint")
    parser.add_switch("--dry_run", "check and list the cells, with a rough cost")
    return parser


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _list_cells(config: str | None, overrides: dict[str, Any], out: str | None, checkpoints: bool) -> None:
    from uqhole.api import read_sweep
    from uqhole.studies.sweep.cells import CellStore
    from uqhole.studies.sweep.plan import plan, with_references
    from uqhole.studies.sweep.tuning import tunable

    sweep = read_sweep(config, overrides)
    cells = with_references(plan(sweep))
    if count := sum(len(names) * len(sweep.tune[option]) for option, names in tunable(sweep).items()):
        print(f"Up to {count:,} cells first tune the variants, which changes those below.")
    store = CellStore(Path(out or ""), {cell.key for cell in cells if checkpoints})
    left = {
        cell.key: cell.seconds for cell in cells if not (out and cell.is_verified and store.has(cell.key))
    }
    for cell in cells:
        print(f"{_duration(cell.seconds) if cell.key in left else 'done':>8}  {cell.label}")
    seconds, cores = sum(left.values()), available_cores()
    print(
        f"{len(cells):,} cells, {len(left):,} to run: roughly {_duration(seconds)} of one CPU core, "
        f"or {_duration(seconds / cores)} on this machine's {cores}."
    )


def main(command: str, flags: list[str]) -> int:
    options, others = _parser().parse_known_args(flags)
    config, *extra = options.config or [None]
    require(not extra, "sweep takes one --config. Its `base` may name a fit config.")
    if not (options.dry_run or options.scheduler):
        preload("uqhole.studies.sweep.sharing")  # beside this process's own imports, which take as long
    from uqhole import api

    overrides = fit_settings(command, others, "Put it in the sweep file's base.")
    if options.dry_run:
        _list_cells(config, overrides, options.out, options.keep_checkpoints)
        return 0
    result = api.sweep(
        config,
        overrides,
        out=options.out,
        workers=options.workers,
        scheduler=options.scheduler,
        keep_checkpoints=options.keep_checkpoints,
    )
    print_verdicts(result.diagnosis["variants"])
    print(f"Tables: {result.folder / 'table.md'} and tests.md, also as .tex and .csv")
    if result.results["variant"].nunique() > 1:
        table = result.folder / "comparison.csv"
        print(f"Comparison: {table}, and {table.with_suffix('.tex').name}")
    return finish(result.folder, result.results)
