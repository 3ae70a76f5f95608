"""Runs ``uqhole check``, and prints its answer."""

from uqhole.cli.options import CommandParser, columns, fit_settings
from uqhole.runs.jobs.workers import preload


def _parser() -> CommandParser:
    parser = CommandParser(
        "check",
        "Get a model for your data, and find out whether its epistemic uncertainty can be trusted.",
        epilog="Any option of fit may follow DATA, such as --data.group patient, --model MCDropout, "
        "--conformal_coverage 0.95 or --conformal_per_class true.",
    )
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help="a table, an NPZ file, an image folder, or a built-in set")
    add("--target", type=columns, metavar="COLUMN", help="the column to predict; or several, as [a, b]")
    add("--ood", nargs="+", action="extend", default=[], metavar="FILE", help="unfamiliar data to report on")
    add("-c", "--config", action="append", default=[], metavar="FILE", help="your own setup, to put on trial")
    add("--minutes", type=float, help="the time to plan for; by default 3 for a small table, and else 10")
    parser.add_job_options()
    parser.add_switch("--overwrite", "replace a check of other data in --out, with its model")
    return parser


def main(command: str, flags: list[str]) -> int:
    options, of_fit = _parser().parse_with_fit_flags(flags)
    preload("uqhole.studies.check.trials")  # beside this process's own imports, which take as long
    from uqhole import api

    files = [f"--config={file}" for file in options.config]
    result = api.check(
        options.data,
        options.target,
        ood=options.ood,
        config=fit_settings(command, files + of_fit, "Put it in a --config file."),
        minutes=options.minutes,
        out=options.out,
        workers=options.workers,
        overwrite=options.overwrite,
    )
    print("", *result.lines, "", sep="\n")
    if result.recommended:
        trust = f", trust={result.imports}" if result.imports else ""
        print(f"Load it:   uqhole.load({str(result.folder / 'model')!r}{trust})")
    if result.failed:
        print(f"{result.failed} runs failed. The same command with --out {result.folder} tries them again.")
    print(f"Report:    {result.folder / 'report.html'}")
    return 1 if result.failed else 0
