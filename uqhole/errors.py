"""Errors that a user can correct, and notices that they should read."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in options or files. The message names the cause and what to do."""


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


_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


@contextmanager
def collecting(notices: list[str]) -> Iterator[list[str]]:
    """Also add each notice of the block to this list, once, whatever the warnings' filters hide."""
    token = _collectors.set((*_collectors.get(), notices))
    try:
        yield notices
    finally:
        _collectors.reset(token)


@contextmanager
def once_each() -> Iterator[list[str]]:
    """Hold the block's notices back, and give each once at its end."""
    notices: list[str] = []
    try:
        with collecting(notices), warnings.catch_warnings(action="ignore", category=UserNotice):
            yield notices
    finally:
        for message in notices:
            notify(message)


def notify(message: str) -> None:
    for notices in _collectors.get():
        notices += [message] * (message not in notices)
    warnings.warn(message, UserNotice, stacklevel=2)


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few of possibly many names, for a message."""
    names = [repr(str(item)[:60]) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Problems:
    """Gathers the mistakes of several ``with`` blocks, so that one message can name them all."""

    MOST = 10

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.found.append(str(error))

    def refuse(self) -> None:
        more = len(self.found) - self.MOST
        require(not self.found, " ".join(self.found[: self.MOST] + [f"And {more:,} more."] * (more > 0)))
