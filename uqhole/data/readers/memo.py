"""Reading each file once a process."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from uqhole.errors import UserNotice, collecting, notify

Content = TypeVar("Content")


@lru_cache(maxsize=16)
def _remembered(reader: Callable[..., Any], arguments: tuple[Any, ...], stamps: Any) -> Any:
    with collecting([]) as notices, warnings.catch_warnings(action="ignore", category=UserNotice):
        return reader(*arguments), notices


def read_once(reader: Callable[..., Content], *arguments: Any) -> Content:
    """Call a reader, and remember its result and notices until a file among the arguments changes."""
    stats = [argument.stat() for argument in arguments if isinstance(argument, Path) and argument.exists()]
    stamps = tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats)
    content, notices = _remembered(reader, arguments, stamps)
    for notice in notices:
        notify(notice)
    return content
