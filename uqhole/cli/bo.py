"""``uqhole bo``."""

from argparse import ArgumentParser

from uqhole.cli.studies import add_study_options, finish
from uqhole.cli.tables import print_findings
from uqhole.errors import require


def main(command: str, flags: list[str]) -> int:
    parser = ArgumentParser(
        prog="uqhole bo",
        description="Run problems × surrogates × seeds, and set regret against calibration.",
        allow_abbrev=False,
    )
    add_study_options(parser, "the study file; by default a small study")
    options = parser.parse_args(flags)
    config, *extra = options.config or [None]
    require(not extra, "bo takes one --config.")
    from uqhole import api

    result = api.bo_study(config, out=options.out, workers=options.workers, scheduler=options.scheduler)
    print_findings(result.findings["families"])
    return finish(result.folder, result.results)
