"""``uqhole sweep``."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from uqhole.errors import require
from uqhole.runs.workers import available_cores, preload

CHECKS = ("data", "size", "ood", "errors")


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="uqhole sweep",
        description="Run variants × a grid × seeds, then give the verdict and the report.",
        epilog="Any option of fit, such as --trainer.max_epochs 5, changes the sweep's base.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    switch: dict[str, Any] = {"type": _boolean, "nargs": "?", "const": True, "metavar": "true|false"}
    add(
        "-c",
        "--config",
        action="append",
        metavar="FILE",
        help="the sweep file; by default a small one on digits",
    )
    add("--out", metavar="DIR", help="the result folder; cells already there are not run again")
    add("--workers", type=int, metavar="N", help="local processes; by default one a GPU, or else one a core")
    add("--scheduler", metavar="ADDRESS", help="run the cells on this Dask cluster")
    add("--keep_checkpoints", **switch, help="keep each cell's checkpoint")
    add("--dry_run", **switch, help="check and list the cells, with a rough cost")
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
    from uqhole.hole.plan import plan
    from uqhole.hole.study import stored_metrics

    cells = plan(read_sweep(config, overrides))
    left = {
        cell.key: cell.seconds for cell in cells if not (out and stored_metrics(Path(out), cell, checkpoints))
    }
    for cell in cells:
        print(f"{_duration(cell.seconds) if cell.key in left else 'done':>8}  {cell.label}")
    seconds, cores = sum(left.values()), available_cores()
    print(
        f"{len(cells):,} cells, {len(left):,} to run: roughly {_duration(seconds)} of one CPU core, "
        f"or {_duration(seconds / cores)} on this machine's {cores}."
    )


def _print_verdicts(console: Console, variants: dict[str, Any]) -> None:
    table = Table("variant", "hole", *CHECKS, "retention", box=box.SIMPLE_HEAD)
    for name, entry in variants.items():
        retention = "" if entry["retention"] is None else f"{entry['retention']:.2f}"
        table.add_row(name, "found" if entry["hole"] else "not found", *(entry[c] for c in CHECKS), retention)
    console.print(table)
    for name, entry in variants.items():
        console.print(name, style="bold")
        lines = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        for label, text in [*entry["findings"].items(), *(("note", caveat) for caveat in entry["caveats"])]:
            lines.add_row(label, text)
        console.print(lines, "")


def main(command: str, flags: list[str]) -> int:
    options, others = _parser().parse_known_args(flags)
    config, *extra = options.config or [None]
    require(not extra, "sweep takes one --config. Its `base` may name a fit config.")
    if not (options.dry_run or options.scheduler):
        preload("uqhole.hole.cells")  # beside this process's own imports, which take as long
    from uqhole import api
    from uqhole.experiment.settings import from_flags, merge

    layers, unknown = from_flags(others)
    require(not unknown, f"sweep cannot take {' '.join(unknown)}. Put it in the sweep file's base.")
    overrides = merge(*layers)
    if options.dry_run:
        _list_cells(config, overrides, options.out, bool(options.keep_checkpoints))
        return 0
    result = api.sweep(
        config,
        overrides,
        out=options.out,
        workers=options.workers,
        scheduler=options.scheduler,
        keep_checkpoints=bool(options.keep_checkpoints),
    )
    console = Console(markup=False, highlight=False, emoji=False)
    _print_verdicts(console, result.diagnosis["variants"])
    failed = int((result.results["status"] == "failed").sum())
    if failed:
        again = f"The report says why; the same command with --out {result.folder} tries them again."
        console.print(f"{failed} of {len(result.results)} runs failed. {again}", soft_wrap=True)
    console.print(f"Report: {result.folder / 'report.html'}", soft_wrap=True)
    return 1 if failed else 0
