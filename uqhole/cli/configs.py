"""Runs ``uqhole configs``, which copies the shipped configs."""

from pathlib import Path

from uqhole.cli.options import CommandParser
from uqhole.config.recipes import copy_recipes


def main(command: str, flags: list[str]) -> int:
    parser = CommandParser("configs", "Copy the shipped configs to a folder.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args(flags).folder
    print(f"Copied {copy_recipes(folder)} configs to {folder}")
    return 0
