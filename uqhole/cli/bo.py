"""Runs ``uqhole bo``, and prints its findings."""

from uqhole.cli.options import CommandParser
from uqhole.cli.tables import finish, print_findings
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser("bo", "Run problems × surrogates × seeds, and set regret against calibration.")
    parser.add_study_options("the study file; by default a small study")
    options = parser.parse_args(flags)
    config, *extra = options.config or [None]
    require(not extra, "bo takes one --config.")
    from uqhole import api

    result = api.bo_study(config, out=options.out, workers=options.workers, scheduler=options.scheduler)
    print_findings(result.findings["families"])
    return finish(result.folder, result.results)
