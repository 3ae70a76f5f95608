"""Choosing a result folder, and having it to oneself."""

import itertools
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from uqhole.errors import UserError, require
from uqhole.storage.files import is_our_yaml, read_json, writing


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
        yield folder
    finally:
        lock.release()
        if not out and all(path.name == ".lock" for path in folder.iterdir()):
            shutil.rmtree(folder)


def prepare_study_folder(folder: Path, jobs: str, conclusion: str, kind: str) -> None:
    """Make the subfolder ``jobs``, unless the study would write over files that are not its own."""
    concluded = (folder / conclusion).exists()
    ours = (folder / jobs).is_dir() and (concluded or is_our_yaml(folder / "config.yaml"))
    require(
        ours or not any((folder / name).exists() for name in ("config.yaml", "results.csv", "report.html")),
        f"{folder} holds files that are not {kind}'s, and they would be overwritten. Choose another --out.",
    )
    if concluded:
        read_json(folder / conclusion)  # refuses a newer release's folder
    with writing(folder):
        (folder / jobs).mkdir(exist_ok=True)
