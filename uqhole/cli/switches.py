"""Yes-or-no options for argparse, written as `fit` writes them."""

from argparse import ArgumentParser, ArgumentTypeError


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def add_switch(parser: ArgumentParser, name: str, help: str) -> None:
    parser.add_argument(
        name, type=_boolean, nargs="?", const=True, default=False, metavar="true|false", help=help
    )
