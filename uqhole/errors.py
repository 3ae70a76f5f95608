"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in options or files. The message names the cause and the mend."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`` Did you mean 'x'?`` for the choice nearest to a mistyped word, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
