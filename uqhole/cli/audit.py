"""Runs ``uqhole audit`` on one file of predictions, or on a table of such files."""

from pathlib import Path

from uqhole.cli.options import CommandParser
from uqhole.cli.tables import print_metrics, print_verdicts
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser("audit", "Score another tool's predictions.")
    add = parser.add_argument
    add(
        "file", metavar="FILE", help="an NPZ with `logits` or `probs`, and `labels`; or a table of such files"
    )
    add("--ood", action="extend", nargs="+", default=[], metavar="FILE", help="predictions on OOD data")
    add("--later", metavar="FILE", help="the same model's predictions on the same inputs, after more data")
    add("--out", metavar="DIR", help="the result folder")
    parser.add_switch("--overwrite", "replace the results already in --out")
    options = parser.parse_args(flags)
    from uqhole import api
    from uqhole.data.tables.table import is_table

    if is_table(Path(options.file)) and not options.file.lower().endswith(".npy"):
        require(not options.ood, "A table names its OOD files in a column called `ood`. Drop --ood.")
        require(not options.later, "A table's larger training sizes are its later files. Drop --later.")
        grid = api.audit_grid(options.file, out=options.out, overwrite=options.overwrite)
        print_verdicts(grid.diagnosis["variants"])
        folder = grid.folder
    else:
        run = api.audit(
            options.file, options.ood, later=options.later, out=options.out, overwrite=options.overwrite
        )
        print_metrics(run.metrics)
        folder = run.folder
    print(f"Report: {folder / 'report.html'}")
    return 0
