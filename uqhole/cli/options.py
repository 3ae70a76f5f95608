"""Makes the commands' parsers, and reads the options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from uqhole.errors import require


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def columns(text: str) -> str | list[str]:
    """Read a column's name, or several as ``[a, b]``."""
    return [name.strip(" '\"") for name in text[1:-1].split(",")] if text[:1] + text[-1:] == "[]" else text


class CommandParser(ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str | None = None) -> None:
        super().__init__(f"uqhole {command}", description=description, epilog=epilog, allow_abbrev=False)

    def add_switch(self, name: str, help: str) -> None:
        """Add a yes-or-no option, which is written as ``fit`` writes those."""
        self.add_argument(
            name, type=_boolean, nargs="?", const=True, default=False, metavar="true|false", help=help
        )

    def add_job_options(self) -> None:
        add = self.add_argument
        add("--out", metavar="DIR", help="the result folder; runs already there are not done again")
        add("--workers", type=int, metavar="N", help="local processes; by default one a core, up to 4 a GPU")

    def add_study_options(self, config_help: str) -> None:
        self.add_argument("-c", "--config", action="append", metavar="FILE", help=config_help)
        self.add_job_options()
        self.add_argument("--scheduler", metavar="ADDRESS", help="do the runs on this Dask cluster")

    def parse_with_fit_flags(self, flags: list[str]) -> tuple[Any, list[str]]:
        """Parse the command's options, and return those of fit, whose values argparse would take for DATA."""
        ours: list[str] = []
        of_fit: list[str] = []
        words = iter(flags)
        for word in words:
            if word.startswith("--") and word.partition("=")[0] not in self._option_string_actions:
                of_fit += [word] if "=" in word else [word, next(words, "--")]
            else:
                ours.append(word)
        return self.parse_args(ours), of_fit


def fit_settings(command: str, flags: list[str], remedy: str) -> dict[str, Any]:
    """Merge flags of fit into settings, and refuse those that only its own parser reads."""
    from uqhole.config.settings import from_flags, merge  # slow to import

    layers, unknown = from_flags(flags)
    require(not unknown, f"{command} cannot take {' '.join(unknown)}. {remedy}")
    return merge(*layers)
