"""Chooses a result folder, and locks it against other processes."""

import itertools
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from uqhole.errors import UserError
from uqhole.storage.files import check_format, writing
from uqhole.storage.ledger import FILES, LEDGER, Kind, Ledger, current, kept


def fresh_folder(command: str) -> Path:
    """Make a new folder under ``logs/``, even for commands that start in the same second."""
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
def claimed(out: str | Path | None, command: str) -> Iterator[Path]:
    """Hold ``out``, or a fresh folder, against other processes. The system lets go if this one is killed."""
    folder = Path(out).expanduser() if out else fresh_folder(command)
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
        with kept(folder):
            yield folder
    finally:
        lock.release()
        if not out and all(path.name in (".lock", LEDGER) for path in folder.iterdir()):
            shutil.rmtree(folder)


def prepare_study_folder(folder: Path, kind: Kind, jobs: str) -> None:
    """Make the subfolder ``jobs``, unless the study would write over files that are not its own."""
    ledger_of(folder).begin(kind)
    with suppress(OSError, ValueError, KeyError, TypeError):  # one that is cut off is made again
        conclusion = folder / FILES[kind][0]
        check_format(json.loads(conclusion.read_bytes())["format"], conclusion)
    with writing(folder):
        (folder / jobs).mkdir(exist_ok=True)


def ledger_of(folder: Path) -> Ledger:
    return current() or Ledger(folder)
