"""Checkpoints that alone rebuild a model, and load with ``weights_only=True``.

A method stores what makes it again under ``METHOD``. A run adds its config and preprocessing under ``RUN``.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.cloud_io import get_filesystem
from torch import nn

from uqhole.core.description import DataDescription
from uqhole.errors import UserError, require
from uqhole.storage.files import check_format, replacing
from uqhole.storage.migrations import CALIBRATION, METHOD, RUN, lift_checkpoint, lift_preprocessing


def write_tensors(path: Path, content: Any) -> None:
    """Write with ``torch.save``, whole or not at all."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # PyTorch fails again as it closes the archive, which hides a full disk
            raise error.__context__ or error from None


def load_whole(file: Any, weights_only: bool = True) -> Any:
    """``torch.load``, which writes a checksum for each tensor but never reads it."""
    start = file.tell()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if any(part.CRC for part in archive.infolist()) and archive.testzip():
                raise ValueError("a checksum fails")
    file.seek(start)
    return torch.load(file, map_location="cpu", weights_only=weights_only)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, source: Any, weights_only: bool = True, run_only: bool = True) -> "Checkpoint":
        """From a path, an address that fsspec knows, or an open file."""
        is_open = hasattr(source, "read")
        path = Path(getattr(source, "name", "the file") if is_open else source).expanduser()
        where = str(source if "://" in str(source) else path)
        require(
            is_open or get_filesystem(where).isfile(where),
            f"There is no checkpoint at {path}. A run keeps it in checkpoints/last.ckpt.",
        )
        try:
            with source if is_open else get_filesystem(where).open(where, "rb") as file:
                content = load_whole(file, weights_only)
        except Exception as error:  # damaged bytes raise errors of many types
            raise UserError(
                f"{path} is cut off, corrupt or not a uqhole checkpoint. Copy it again, or fit again."
            ) from error
        records: Any = content if isinstance(content, dict) else {}
        check_format(records.get(RUN, records.get(METHOD, {})).get("format"), path)
        require(
            RUN in records or not run_only,
            f"{path} comes from a plain Trainer or from Model.save, so it has no config. Open it with "
            "uqhole.load.",
        )
        return cls.of(content, path)

    @classmethod
    def of(cls, content: dict[str, Any], path: Path = Path()) -> "Checkpoint":
        return cls(path, lift_checkpoint(content))

    @property
    def is_of_run(self) -> bool:
        return RUN in self.content

    @property
    def has_method(self) -> bool:
        return RUN in self.content or METHOD in self.content

    @property
    def record(self) -> dict[str, Any]:
        return self.content[RUN if self.is_of_run else METHOD]

    @property
    def description(self) -> DataDescription:
        return DataDescription(**self.record["description"])

    @property
    def preprocessing(self) -> dict[str, Any] | None:
        """A run's; or that of a ``uqhole.DataModule``, which a plain Trainer stores under its class name."""
        if self.is_of_run:
            return self.record["preprocessing"]
        states = (state for state in self.content.values() if isinstance(state, dict))
        found = (lift_preprocessing(s, {}) for s in states if s.keys() >= {"scaling", "targets", "table"})
        return next(found, None)

    @property
    def method(self) -> dict[str, Any]:
        """Its ``class_path`` and ``init_args``."""
        stored = self.record["config"]["model"] if self.is_of_run else self.record
        return {"class_path": stored["class_path"], "init_args": stored.get("init_args", {})}

    @property
    def posthoc(self) -> dict[str, Any] | None:
        return self.record.get("posthoc")

    @property
    def calibration(self) -> dict[str, Any]:
        return self.content[CALIBRATION]

    @property
    def seed(self) -> int:
        return self.record["config"]["seed_everything"] if self.is_of_run else self.record["seed"]

    def in_float64(self, method: nn.Module) -> bool:
        """Whether the weights were trained in float64, and would lose digits in a method that is not."""
        buffers, state = dict(method.named_buffers()), self.content["state_dict"]
        kinds = {v.dtype for k, v in state.items() if k not in buffers and isinstance(v, torch.Tensor)}
        return torch.float64 in kinds and torch.float32 not in kinds

    def restore(self, method: nn.Module, strict: bool = True) -> None:
        """Load the weights into a method that is built."""
        try:
            method.load_state_dict(self.content["state_dict"], strict)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the model that the options describe "
                f"({str(error).splitlines()[1].strip()[:200]}). Leave the model's options to the checkpoint."
            ) from error
