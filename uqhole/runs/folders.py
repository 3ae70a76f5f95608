"""Choosing a result folder, and having it to oneself."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uqhole.errors import UserError
from uqhole.runs.files import writing


def fresh_folder(command: str) -> Path:
    """A new folder under ``logs/``, even for commands that start in the same second."""
    name = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
    with writing(Path("logs")):
        for attempt in itertools.count(1):
            folder = Path("logs", name if attempt == 1 else f"{name}-{attempt}")
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            break
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder against other processes. The system lets go of it if this one is killed."""
    lock = FileLock(folder / ".lock")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another uqhole command is writing to {folder}. Wait for it, or choose another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()
