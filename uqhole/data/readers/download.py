"""Fetching a published file once, however many processes ask for it."""

import socket
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from uqhole.errors import UserError

PATIENCE_SECONDS = 30


def published(name: str) -> Any:
    """Return torchvision's class for a data set, which knows its addresses and checksums."""
    from torchvision import datasets  # slow to import, and a served model needs none of it

    return getattr(datasets, name)


def download(urls: Sequence[str], target: Path, md5: str) -> None:
    """Put the first mirror's copy that has this checksum at ``target``. A partial file never lies there."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.exists():
                _fetch(urls, target, md5)
    except OSError as error:
        raise UserError(
            f"{target} is missing, and its folder cannot be written ({error.strerror}). "
            f"Put {urls[0]} there yourself, or set data.root to a folder that can be written."
        ) from error


def _fetch(urls: Sequence[str], target: Path, md5: str) -> None:
    from torchvision.datasets.utils import download_url

    failures = []
    patience = socket.getdefaulttimeout()
    socket.setdefaulttimeout(PATIENCE_SECONDS)  # torchvision would wait for ever behind a silent firewall
    try:
        for url in urls:
            with TemporaryDirectory(dir=target.parent) as scratch:
                try:
                    download_url(url, scratch, target.name, md5)
                except (OSError, RuntimeError, HTTPException) as error:
                    failures.append(f"{url}: {error}")
                else:
                    Path(scratch, target.name).replace(target)
                    return
    finally:
        socket.setdefaulttimeout(patience)
    raise UserError(
        f"{target.name} is missing and could not be downloaded ({'; '.join(failures)}). "
        f"Fetch it another way and put it in {target.parent}, or set data.root to the folder that has it."
    )
