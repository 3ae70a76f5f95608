"""Names a job by all that decides its result, so that a stale one is never reused."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any


@cache
def code_digest(parts: tuple[str, ...]) -> str:
    """Hash PyTorch's version, and these files and folders of uqhole."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(version("torch").partition("+")[0].encode())
    for part in (package / name for name in parts):
        for file in sorted(part.rglob("*.py")) if part.is_dir() else [part]:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def key_of(*deciding: Any) -> str:
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]
