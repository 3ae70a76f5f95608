"""Runs ``uqhole report``, which redraws a folder's report."""

from uqhole.cli.options import CommandParser


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser("report", "Redraw a report from stored results.")
    parser.add_argument("folder", metavar="DIR", help="the result folder of any command")
    folder = parser.parse_args(flags).folder
    from uqhole.api import write_report

    print(f"Report: {write_report(folder)}")
    return 0
