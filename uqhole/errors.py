"""Errors that a user can mend, and notices that they should read."""

import warnings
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


class UserNotice(UserWarning):
    """Something in the user's data or options that was handled, but that they should know of."""


def notify(message: str) -> None:
    warnings.warn(message, UserNotice, stacklevel=2)


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few of possibly many names, for a message."""
    names = [repr(str(item)[:60]) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
