"""Runs ``uqhole calibration`` on a table of predictions, or as a simulation."""

from uqhole.cli.options import CommandParser
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser("calibration", "Is a regression's calibration error more than sampling noise?")
    parser.add_argument("file", nargs="?", metavar="FILE", help="a table with the columns y, mean and std")
    parser.add_switch("--simulate", "show how noisy calibration curves are in small samples")
    parser.add_argument("--out", metavar="DIR", help="the result folder")
    parser.add_switch("--overwrite", "replace the results already in --out")
    options = parser.parse_args(flags)
    require(bool(options.file) != options.simulate, "Give either a table of predictions or --simulate.")
    from uqhole import api

    status = 0
    if options.simulate:
        folder, propositions = api.simulate_calibration(options.out, options.overwrite)
        for number, proposition in enumerate(propositions, start=1):
            verdict = "holds" if proposition["holds"] else "FAILS"
            print(f"Proposition {number} {verdict}: {proposition['claim']}")
        status = int(not all(proposition["holds"] for proposition in propositions))
    else:
        result = api.check_calibration(options.file, out=options.out, overwrite=options.overwrite)
        folder = result.folder
        print(result.metrics["finding"])
    print(f"Report: {folder / 'report.html'}")
    return status
