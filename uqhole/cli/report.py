"""``uqhole report``."""

from argparse import ArgumentParser


def main(command: str, flags: list[str]) -> int:
    parser = ArgumentParser(prog="uqhole report", description="Redraw a report from stored results.")
    parser.add_argument(
        "folder", metavar="DIR", help="the folder of a run, a sweep, a BO study or a calibration check"
    )
    folder = parser.parse_args(flags).folder
    from uqhole.api import write_report

    print(f"Report: {write_report(folder)}")
    return 0
