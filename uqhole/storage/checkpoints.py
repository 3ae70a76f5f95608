"""Checkpoints that alone rebuild a model, and load with ``weights_only=True``.

Every checkpoint has one layout: a ``state_dict``, and under ``METHOD`` all else that makes its model again.
A mend adds the user's model under ``ADAPTER``, a run its config under ``RUN``, and a Trainer its own state.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from fsspec.core import url_to_fs
from torch import nn

from uqhole.core.description import DataDescription
from uqhole.errors import UserError, require
from uqhole.storage.files import check_format, replacing
from uqhole.storage.migrations import ADAPTER, METHOD, RUN
from uqhole.storage.migrations.checkpoints import lift_checkpoint
from uqhole.storage.runs import CHECKPOINT


def write_tensors(path: Path, content: Any) -> None:
    """Write with ``torch.save``, whole or not at all."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # PyTorch fails again as it closes the archive, which hides a full disk
            raise error.__context__ or error from None


def load_whole(file: Any, weights_only: bool = True) -> Any:
    """Load as ``torch.load`` does, but first verify the checksums, which that never reads."""
    start = file.tell()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if any(part.CRC for part in archive.infolist()) and archive.testzip():
                raise ValueError("a checksum fails")
    file.seek(start)
    return torch.load(file, map_location="cpu", weights_only=weights_only)


def checkpoint_in(path: Path) -> Path:
    """Find the checkpoint in a folder that a run, a check or ``Model.save`` wrote. A file is its own."""
    if (path / "answer.json").is_file():
        require((path / "model").is_dir(), f"The check in {path} recommends no model. Its report says why.")
        path = path / "model"
    require(
        not (path / "cells").is_dir(),
        f"{path} holds a sweep. Load one of its cells, kept with --keep_checkpoints; results.csv names them.",
    )
    return path / CHECKPOINT if path.is_dir() else path


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's ``content``, in today's format."""

    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, source: Any, weights_only: bool = True) -> "Checkpoint":
        """Read a file, a result folder, an address that fsspec knows, or an open file."""
        if hasattr(source, "read"):
            path, opened = Path(getattr(source, "name", "the file")), source
        else:
            is_remote = "://" in str(source)
            path = Path(source) if is_remote else checkpoint_in(Path(source).expanduser())
            system, where = url_to_fs(str(source if is_remote else path))
            require(
                system.isfile(where), f"There is no checkpoint at {path}. A run keeps it in {CHECKPOINT}."
            )
            opened = system.open(where, "rb")
        try:
            with opened as file:
                content = load_whole(file, weights_only)
        except Exception as error:  # damaged bytes raise errors of many types
            raise UserError(
                f"{path} is cut off, corrupt or not a uqhole checkpoint. Copy it again, or fit again."
            ) from error
        records: Any = content if isinstance(content, dict) else {}
        check_format(records.get(RUN, records.get(METHOD, {})).get("format"), path)
        return cls.of(content, path)

    @classmethod
    def of(cls, content: dict[str, Any], path: Path = Path()) -> "Checkpoint":
        return cls(path, lift_checkpoint(content))

    @property
    def record(self) -> dict[str, Any]:
        """What a sampler stored beside its ``state_dict``."""
        return self.content[METHOD]

    @property
    def run(self) -> dict[str, Any]:
        """A run's ``config``, and the facts of its ``training``. It is empty for any other checkpoint."""
        return self.content.get(RUN, {})

    @property
    def adapter(self) -> dict[str, Any] | None:
        """A mend's trained model, or what recognises that."""
        return self.content.get(ADAPTER)

    @property
    def entry(self) -> dict[str, Any]:
        """The method's ``class_path`` and ``init_args``."""
        stored = self.run["config"]["model"] if self.run else self.record
        return {"class_path": stored["class_path"], "init_args": stored.get("init_args", {})}

    @property
    def description(self) -> DataDescription:
        return DataDescription(**self.record["description"])

    @property
    def seed(self) -> int:
        return self.record["seed"]

    def restore(self, method: nn.Module, strict: bool = True) -> None:
        """Load the weights into a method that is built."""
        try:
            method.load_state_dict(self.content["state_dict"], strict)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the model that the options describe "
                f"({str(error).splitlines()[1].strip()[:200]}). Leave the model's options to the checkpoint."
            ) from error
