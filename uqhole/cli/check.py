"""``uqhole check``."""

from argparse import ArgumentParser

from uqhole.cli.switches import add_switch
from uqhole.errors import require
from uqhole.runs.jobs.workers import preload


def columns(text: str) -> str | list[str]:
    return [name.strip(" '\"") for name in text[1:-1].split(",")] if text[:1] + text[-1:] == "[]" else text


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="uqhole check",
        description="Find out whether epistemic uncertainty can be trusted on your data, and get a model.",
        epilog="Any option of fit may follow DATA, such as --data.group patient, --model MCDropout, "
        "--conformal_coverage 0.95 or --conformal_per_class true.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help="a table, an NPZ file, an image folder, or a built-in set")
    add("--target", type=columns, metavar="COLUMN", help="the column to predict; or several, as [a, b]")
    add("--ood", nargs="+", action="extend", default=[], metavar="FILE", help="unfamiliar data to report on")
    add("-c", "--config", action="append", default=[], metavar="FILE", help="your own setup, to put on trial")
    add("--minutes", type=float, help="the time to plan for; by default 3 for a small table, and else 10")
    add("--out", metavar="DIR", help="the result folder; runs already there are not done again")
    add("--workers", type=int, metavar="N", help="local processes; by default one a core, up to 4 a GPU")
    add_switch(parser, "--overwrite", "replace a check of other data in --out, with its model")
    return parser


def apart(flags: list[str], parser: ArgumentParser) -> tuple[list[str], list[str]]:
    """Our own words, and the options of fit, whose values argparse would take for DATA."""
    ours: list[str] = []
    theirs: list[str] = []
    words = iter(flags)
    for word in words:
        if word.startswith("--") and word.partition("=")[0] not in parser._option_string_actions:
            theirs += [word] if "=" in word else [word, next(words, "--")]
        else:
            ours.append(word)
    return ours, theirs


def main(command: str, flags: list[str]) -> int:
    ours, theirs = apart(flags, parser := _parser())
    options = parser.parse_args(ours)
    preload("uqhole.studies.check.trials")  # beside this process's own imports, which take as long
    from uqhole import api
    from uqhole.config.settings import from_flags, merge

    layers, unknown = from_flags([*(f"--config={file}" for file in options.config), *theirs])
    require(not unknown, f"check cannot take {' '.join(unknown)}. Put it in a --config file.")
    result = api.check(
        options.data,
        options.target,
        ood=options.ood,
        config=merge(*layers),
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
