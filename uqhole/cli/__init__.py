"""The ``uqhole`` command. Only the chosen command's module is imported, so help comes at once."""

import os
import sys
from importlib import import_module
from pathlib import Path

from uqhole import __version__
from uqhole.errors import UserError, require, suggestion

COMMANDS = {
    "fit": ("run", "train a method, then test it on familiar and OOD data"),
    "validate": ("run", "score a checkpoint on the validation set"),
    "test": ("run", "score a checkpoint on the test and OOD sets"),
    "predict": ("run", "predictions and uncertainties for new inputs"),
    "sweep": ("sweep", "map uncertainty over model size × data size, and give a verdict"),
    "report": ("report", "redraw the report of a run or a sweep"),
    "configs": ("configs", "copy the shipped configs to a folder"),
}
USAGE = "\n".join(
    [
        "usage: uqhole COMMAND [options]",
        "",
        "Find out whether a model's epistemic uncertainty can be trusted.",
        "",
        *(f"  {name:<10}{summary}" for name, (_, summary) in COMMANDS.items()),
        "",
        "`uqhole COMMAND --help` lists a command's options; `uqhole --version` gives the version.",
    ]
)


def main(arguments: list[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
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
        return import_module(f"uqhole.cli.{COMMANDS[command][0]}").main(command, flags)
    except UserError as error:
        if os.environ.get("LOCAL_RANK", "0") == "0":  # DDP's other processes would say the same
            print(f"uqhole: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("uqhole: interrupted. The same command, with its folder as --out, carries on.", file=sys.stderr)
        return 130
