"""``uqhole select``."""

import textwrap
from argparse import ArgumentParser
from pathlib import Path

from uqhole.cli.check import apart, columns
from uqhole.cli.switches import add_switch
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = ArgumentParser(
        prog="uqhole select",
        description="Choose the rows to label next.",
        epilog="The data options of fit may follow, such as --data.encoder timm/resnet18.a1_in1k.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "labelled",
        nargs="?",
        metavar="LABELLED",
        help="a table, an NPZ file or an image folder; leave it out if there are no labels yet",
    )
    add("--target", type=columns, metavar="COLUMN", help="the column of labels; or several, as [a, b]")
    add("--pool", required=True, metavar="FILE", help="the rows to choose from")
    add("--count", required=True, type=int, metavar="N", help="how many to choose")
    add("--seed", type=int, default=0, help="draws the rows that are compared, in a large pool")
    add("--out", metavar="DIR", help="the result folder")
    add_switch(parser, "--backtest", "also replay the choice on the labelled rows, against random choice")
    add_switch(parser, "--overwrite", "replace a selection in --out")
    ours, theirs = apart(flags, parser)
    options = vars(parser.parse_args(ours))
    from uqhole import api
    from uqhole.config.settings import from_flags, merge
    from uqhole.config.yaml_text import parse_yaml
    from uqhole.storage.folders import fresh_folder

    layers, unknown = from_flags(theirs)
    settings = merge(*layers)
    unknown += [f"--{key}" for key in settings if not key.startswith("data.")]
    require(not unknown, f"select cannot take {' '.join(unknown)}.")
    data = {
        key.removeprefix("data."): parse_yaml(value, key) if isinstance(value, str) else value
        for key, value in settings.items()
    }
    chosen = api.select(**options | {"out": options["out"] or fresh_folder("select")}, data=data)  # type: ignore[arg-type]
    folder = Path(chosen.attrs["folder"])
    print(f"The {len(chosen):,} rows to label next, best first, are in {folder / 'selected.csv'}")
    if options["backtest"]:
        from uqhole.studies.report.selection import backtest_in_words

        print(textwrap.fill(backtest_in_words(folder), 100), f"Report: {folder / 'report.html'}", sep="\n")
    return 0
