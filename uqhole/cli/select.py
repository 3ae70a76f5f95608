"""Runs ``uqhole select``, and says where the chosen rows are."""

import textwrap
from pathlib import Path

from uqhole.cli.options import CommandParser, columns, fit_settings
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser(
        "select",
        "Choose the rows to label next.",
        epilog="The data options of fit may follow, such as --data.encoder timm/resnet18.a1_in1k.",
    )
    add = parser.add_argument
    about = "a table, an NPZ file or an image folder; leave it out if there are no labels yet"
    add("labelled", nargs="?", metavar="LABELLED", help=about)
    add("--target", type=columns, metavar="COLUMN", help="the column of labels; or several, as [a, b]")
    add("--pool", required=True, metavar="FILE", help="the rows to choose from")
    add("--count", required=True, type=int, metavar="N", help="how many to choose")
    add("--seed", type=int, default=0, help="draws the rows that are compared, in a large pool")
    add("--out", metavar="DIR", help="the result folder")
    parser.add_switch("--backtest", "also replay the choice on the labelled rows, against random choice")
    parser.add_switch("--overwrite", "replace a selection in --out")
    options, of_fit = parser.parse_with_fit_flags(flags)
    from uqhole import api
    from uqhole.config.yaml_text import parse_yaml
    from uqhole.storage.folders import fresh_folder

    remedy = "Give it only data options."
    settings = fit_settings(command, of_fit, remedy)
    others = [f"--{key}" for key in settings if not key.startswith("data.")]
    require(not others, f"select cannot take {' '.join(others)}. {remedy}")
    data = {
        key.removeprefix("data."): parse_yaml(value, key) if isinstance(value, str) else value
        for key, value in settings.items()
    }
    options.out = options.out or fresh_folder("select")
    chosen = api.select(**vars(options), data=data)
    folder = Path(chosen.attrs["folder"])
    print(f"The {len(chosen):,} rows to label next, best first, are in {folder / 'selected.csv'}")
    if options.backtest:
        from uqhole.studies.report.selection import backtest_in_words

        print(textwrap.fill(backtest_in_words(folder), 100), f"Report: {folder / 'report.html'}", sep="\n")
    return 0
