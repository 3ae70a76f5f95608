"""``uqhole calibration``."""

from argparse import ArgumentParser

from uqhole.cli.switches import add_switch
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = ArgumentParser(
        prog="uqhole calibration",
        description="Is a regression's calibration error more than sampling noise?",
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="a table with the columns y, mean and std")
    add_switch(parser, "--simulate", "show how noisy calibration curves are in small samples")
    parser.add_argument("--out", metavar="DIR", help="the result folder")
    add_switch(parser, "--overwrite", "replace the results already in --out")
    options = parser.parse_args(flags)
    require(bool(options.file) != options.simulate, "Give either a table of predictions or --simulate.")
    from uqhole import api

    status = 0
    if options.simulate:
        folder, propositions = api.simulate_calibration(options.out, options.overwrite)
        for number, proposition in enumerate(propositions, start=1):
            print(
                f"Proposition {number} {'holds' if proposition['holds'] else 'FAILS'}: {proposition['claim']}"
            )
        status = int(not all(proposition["holds"] for proposition in propositions))
    else:
        result = api.check_calibration(options.file, out=options.out, overwrite=options.overwrite)
        folder = result.folder
        print(result.metrics["finding"])
    print(f"Report: {folder / 'report.html'}")
    return status
