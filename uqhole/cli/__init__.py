"""The ``uqhole`` command. Only the chosen command's module is imported, so help comes at once."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from uqhole.cli.endings import INTERRUPTED, plain_endings
from uqhole.errors import UserError, UserNotice, require, suggestion
from uqhole.version import __version__

COMMANDS = {
    "check": ("check", "start here: from a data set to an answer and a model to ship"),
    "fit": ("run", "train a method, then test it on familiar and OOD data"),
    "validate": ("run", "score a checkpoint on the validation set"),
    "test": ("run", "score a checkpoint on the test and OOD sets"),
    "predict": ("run", "predictions and uncertainties for new inputs"),
    "select": ("select", "choose the rows to label next"),
    "sweep": ("sweep", "map uncertainty over model size × data size, and give a verdict"),
    "audit": ("audit", "score predictions made by any other tool"),
    "bo": ("bo", "study calibration and regret in Bayesian optimisation"),
    "calibration": ("calibration", "is a calibration error more than sampling noise?"),
    "report": ("report", "redraw a report from stored results"),
    "configs": ("configs", "copy the shipped configs to a folder"),
}
USAGE = "\n".join(
    [
        "usage: uqhole COMMAND [options]",
        "",
        "Find out whether a model's epistemic uncertainty can be trusted.",
        "",
        *(f"  {name:<13}{summary}" for name, (_, summary) in COMMANDS.items()),
        "",
        "`uqhole COMMAND --help` lists a command's options; `uqhole --version` gives the version.",
    ]
)


def _tell(message: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":  # DDP's other processes would say the same
        print(f"uqhole: {message}", file=sys.stderr, flush=True)


@contextmanager
def _plain_notices() -> Iterator[None]:
    """Show each of our warnings once, without a file name and a line of source."""
    show_other, tell_once = warnings.showwarning, cache(_tell)

    def show(message: Warning | str, category: type[Warning], *where: Any, **options: Any) -> None:
        if issubclass(category, UserNotice):
            tell_once(f"warning: {message}")
        else:
            show_other(message, category, *where, **options)

    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = show_other


def main(arguments: list[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr has, for a character that it lacks
    if command in ("-h", "--help", "--version"):
        print(f"uqhole {__version__}" if command == "--version" else USAGE)
        return 0
    if str(Path.cwd()) not in sys.path:  # for a class_path in a file beside the user's config
        sys.path.append(str(Path.cwd()))
    try:
        require(
            command in COMMANDS,
            f"There is no command {command!r}.{suggestion(command, COMMANDS)} `uqhole --help` lists them.",
        )
        with plain_endings(_tell), _plain_notices():
            import_module("uqhole.runs.jobs.process_tuning")
            return import_module(f"uqhole.cli.{COMMANDS[command][0]}").main(command, flags)
    except UserError as error:
        _tell(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _tell(INTERRUPTED)
        return 130
