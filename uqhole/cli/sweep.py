"""``uqhole sweep``."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from uqhole.cli.studies import add_study_options, finish
from uqhole.cli.switches import add_switch
from uqhole.cli.tables import print_verdicts
from uqhole.errors import require
from uqhole.runs.jobs.workers import available_cores, preload


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="uqhole sweep",
        description="Run variants × a grid × seeds, then give the verdict and the report.",
        epilog="Any option of fit, such as --trainer.max_epochs 5, changes the sweep's base.",
        allow_abbrev=False,
    )
    add_study_options(parser, "the sweep file; by default a small one on digits")
    add_switch(parser, "--keep_checkpoints", "keep each cell's checkpoint")
    add_switch(parser, "--dry_run", "check and list the cells, with a rough cost")
    return parser


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def _list_cells(config: str | None, overrides: dict[str, Any], out: str | None, checkpoints: bool) -> None:
    from uqhole.api import read_sweep
    from uqhole.studies.sweep.cells import CellStore
    from uqhole.studies.sweep.plan import plan, with_references

    cells = with_references(plan(read_sweep(config, overrides)))
    left = {
        cell.key: cell.seconds
        for cell in cells
        if not (out and cell.is_verified and CellStore(Path(out), [cell.key] * checkpoints).has(cell.key))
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
    from uqhole.config.settings import from_flags, merge

    layers, unknown = from_flags(others)
    require(not unknown, f"sweep cannot take {' '.join(unknown)}. Put it in the sweep file's base.")
    overrides = merge(*layers)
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
    if result.results["variant"].nunique() > 1:
        table = result.folder / "comparison.csv"
        print(f"Comparison: {table}, and {table.with_suffix('.tex').name}")
    return finish(result.folder, result.results)
