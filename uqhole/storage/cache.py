"""Caches on disk what can be made or fetched again."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from uqhole.storage.files import replacing, writing


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uqhole"


def cached(compute: Callable[[], np.ndarray], key: str, folder: Path) -> np.ndarray:
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npy"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{path}.lock").acquire()
    with lock:
        try:
            features = np.load(path)
        except (OSError, ValueError, EOFError):
            features = compute()
            with replacing(path) as scratch:
                np.save(scratch, features)
    return features
