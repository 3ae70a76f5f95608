"""Reading each file once a process."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

Content = TypeVar("Content")


@lru_cache(maxsize=16)
def _remembered(reader: Callable[..., Any], arguments: tuple[Any, ...], stamps: Any) -> Any:
    return reader(*arguments)


def read_once(reader: Callable[..., Content], *arguments: Any) -> Content:
    """``reader(*arguments)``, remembered until a file among the arguments changes."""
    stats = [argument.stat() for argument in arguments if isinstance(argument, Path) and argument.exists()]
    return _remembered(reader, arguments, tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in stats))
